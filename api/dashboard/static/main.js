// Wires the page together: the login, the forms, and refreshing.

import { ask, get, isLoggedIn, logIn, logOut, session } from "./cloud.js";
import { decisionsView, titleOf } from "./decisions.js";
import { $, el, fill, panel } from "./dom.js";
import { explanationView } from "./explain.js";
import { HeatMap } from "./map.js";
import { treesView } from "./tree.js";

const REFRESH_MS = 10_000;

const map = new HeatMap(showHost);
const [tree, explanation, decisions] = ["#tree", "#explanation", "#decisions"].map($).map(panel);
let timer;

function showHost(name) {
  map.mark(name);
  tree(ask("tree", { host: name }).then(treesView));
}

function showDecision(decision) {
  const when = new Date(decision.at * 1000).toLocaleString();
  explanation([
    el("p.quiet", el("span", titleOf(decision)), `, as decided at ${when}. `, decision.request_id),
    explanationView(decision.explanation, showHost),
  ]);
}

function offer(list, names) {
  fill($(list), [...new Set(names)].sort().map((name) => new Option(name)));
}

async function refresh() {
  clearTimeout(timer);
  if (!isLoggedIn() || document.hidden) return;
  try {
    const [fleet, recent] = await Promise.all([ask("fleet"), ask("decisions", { limit: 50 })]);
    map.show(fleet);
    offer("#zones", fleet.zones);
    if (!$("#decisions").contains(document.activeElement.closest(":focus-visible"))) {
      decisions(decisionsView(recent, showDecision, showHost));
    }
    fill($("#problem"));
    fill($("#updated"), `Updated at ${new Date().toLocaleTimeString([], { hour12: false })}`);
  } catch (error) {
    fill($("#problem"), isLoggedIn() && `${error.message} What is shown may be out of date.`);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
}

/** Shows the login or the dashboard, with nothing left of an earlier session. */
function open(reason = "") {
  const inside = isLoggedIn();
  [$("#login").hidden, $("main").hidden, $("#log-out").hidden] = [inside, !inside, !inside];
  fill($("#login-problem"), reason);
  for (const part of ["#updated", "#problem", "#zones", "#flavors"]) fill($(part));
  map.show(null);
  decisions(null);
  explanation(null);
  tree(el("p.quiet", "Choose a host on the map to see its providers."));
  if (!inside) return $("#login").elements.password.focus();
  refresh();
  get("compute/v2.1/flavors", { is_public: "none" }).then(
    ({ flavors }) => offer("#flavors", flavors.map(({ name }) => name)),
    () => {}, // they are only suggestions
  );
}

function onSubmit(selector, action) {
  $(selector).addEventListener("submit", (event) => {
    event.preventDefault();
    action(Object.fromEntries(new FormData(event.target)));
  });
}

onSubmit("#login", (login) => {
  $("#login").elements.password.value = "";
  logIn(login).then(() => open(), (error) => open(error.message));
});
onSubmit("#find", ({ host }) => showHost(host.trim()));
onSubmit("#explain", (question) =>
  explanation(ask("explain", question).then((answer) => explanationView(answer, showHost))));
$("#log-out").addEventListener("click", () => logOut());
session.addEventListener("ended", ({ detail }) => open(detail));
document.addEventListener("visibilitychange", refresh);
open();
