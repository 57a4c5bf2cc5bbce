// Wires the page together: the URL says what each panel shows, and forms and links change the URL.

import { current, go, link, navigation } from "./address.js";
import { capacityView, totalsView } from "./capacity.js";
import { ask, get, isLoggedIn, logIn, logOut, session } from "./cloud.js";
import { decisionView, decisionsView, loadDecision, loadDecisions } from "./decisions.js";
import { $, fill } from "./dom.js";
import { explanationView, questionView } from "./explain.js";
import { HostTable } from "./hosts.js";
import { legendView, mapView } from "./map.js";
import { Panel } from "./panel.js";
import { SUBJECTS, loadPlan, planView } from "./plans.js";
import { search, searchView } from "./search.js";
import { shadowView } from "./shadow.js";
import { loadTrees, treesView } from "./tree.js";

const REFRESH_MS = 10_000;
const VIEWS = { "": "Map", hosts: "Hosts", capacity: "Capacity", plans: "Plans", shadow: "Shadow" };

const hostTable = new HostTable(() => panels.hosts.redraw());
const loadCapacity = (question) => ask("capacity", question);
const panels = {
  totals: new Panel("#totals", loadCapacity, totalsView),
  found: new Panel("#found", search, searchView),
  map: new Panel("#map", loadFleet, (fleet) => [legendView(), mapView(fleet, {
    width: $("#map").clientWidth, measure: $("#measure").value, chosen: current().host,
  })]),
  decisions: new Panel("#decisions", loadDecisions, decisionsView),
  hosts: new Panel("#hosts", loadFleet, (fleet) => hostTable.view(fleet)),
  capacity: new Panel("#capacity", loadCapacity, capacityView),
  plan: new Panel("#plan", loadPlan, planView),
  shadow: new Panel("#shadow", () => ask("shadow"), (report) => {
    $("nav").classList.toggle("shadowed", report.requests > 0);
    return shadowView(report);
  }),
  decision: new Panel("#decision", loadDecision, decisionView),
  explanation: new Panel("#explanation", (question) => ask("explain", question), explanationView),
  tree: new Panel("#tree", loadTrees, treesView),
};

/** Returns each panel's question. A panel that has none is empty, and asks the API nothing. */
function questions(state) {
  const { view, search: text, fit, before, refused, plan, of, decision, at, host } = state;
  const { flavor, count, zone, image, group, why } = state;
  return {
    totals: { flavor: fit },
    found: text && { text },
    map: !view && {},
    decisions: !view && { before, refused },
    hosts: view === "hosts" && {},
    capacity: view === "capacity" && { flavor: fit },
    plan: view === "plans" && plan && { plan, of },
    shadow: {},
    decision: (decision || at) && { decision, at },
    explanation: flavor && { flavor, count, zone, image, group, host: why },
    tree: host && { host },
  };
}

/** Makes the page show what the URL says. Returns a promise of each panel's loading. */
function render() {
  const state = isLoggedIn() ? current() : {};
  if (!Object.hasOwn(VIEWS, state.view)) state.view = "";
  const asked = isLoggedIn() ? questions(state) : {};
  for (const part of document.querySelectorAll("[data-view]")) {
    part.hidden = part.dataset.view !== state.view;
  }
  Object.keys(VIEWS).forEach((view, n) => {
    $("nav").children[n].ariaCurrent = view === state.view ? "page" : null;
  });
  $("#found").parentElement.hidden = !asked.found;
  $("#decision").parentElement.hidden = !asked.decision;
  $("#no-host").hidden = Boolean(asked.tree);
  $("#refused").checked = Boolean(state.refused);
  fill($("#question"), asked.explanation && questionView(asked.explanation));
  fillForms(state);
  const shown = Object.entries(panels).map(([name, panel]) => panel.show(asked[name] || null));
  panels.map.redraw();
  return Object.fromEntries(Object.keys(panels).map((name, n) => [name, shown[n]]));
}

/** A field is set only when its key in the URL changes, so that what is being typed stays. */
function fillForms(state) {
  for (const field of document.querySelectorAll("main form [name]")) {
    const value = state[field.name] ?? field.defaultValue ?? field.options[0].value;
    if (field.lastValue !== value) field.value = field.lastValue = value;
  }
  fill($("#subject"), SUBJECTS[$("#planner").elements.plan.value]);
}

/** Renders, and brings into sight the panel that these keys of the URL are about. */
async function follow(keys) {
  const loading = render();
  const subjects = { tree: keys.host, decision: keys.decision || keys.at, plan: keys.plan };
  const name = Object.keys(subjects).find((panel) => subjects[panel]);
  if (!name || !isLoggedIn()) return;
  const card = panels[name].element.closest("section");
  const { top } = card.getBoundingClientRect();
  if (top >= 0 && top < innerHeight - 200) return;
  card.focus();
  await loading[name]; // until then, the page may be too short to scroll that far
  if (document.activeElement === card) card.scrollIntoView();
}

async function loadFleet() {
  const fleet = await ask("fleet");
  offer("#zones", fleet.zones);
  return fleet;
}

function suggestFlavors() {
  get("compute/v2.1/flavors", { is_public: "none" }).then(
    ({ flavors }) => offer("#flavors", flavors.map(({ name }) => name)),
    () => {}, // they are only suggestions
  );
}

function offer(list, names) {
  const sorted = [...new Set(names)].sort(), offered = [...$(list).options].map(({ value }) => value);
  if (String(sorted) !== String(offered)) fill($(list), sorted.map((name) => new Option(name)));
}

function refresh(action) {
  if (!isLoggedIn() || document.hidden) return;
  Object.values(panels).forEach(action);
  suggestFlavors();
}

/** Shows the login or the dashboard, with nothing left of an earlier session. */
function open(reason = "") {
  const inside = isLoggedIn();
  [$("#login").hidden, $("main").hidden, $("#log-out").hidden] = [inside, !inside, !inside];
  fill($("#login-problem"), reason);
  for (const part of ["#zones", "#flavors", "#tip"]) fill($(part));
  for (const field of document.querySelectorAll("main form [name]")) delete field.lastValue;
  $("#filter").value = "";
  hostTable.reset();
  follow(current());
  if (inside) suggestFlavors();
  else $("#login").elements.password.focus();
}

function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const tidy = ([name, value]) => [name, name === "password" ? value : value.trim()];
    action(Object.fromEntries([...new FormData(form)].map(tidy)));
  });
}

function redrawMaps() {
  panels.map.redraw();
  panels.plan.redraw();
}

fill($("nav"), Object.entries(VIEWS).map(([view, title]) => link(title, { view })));
onSubmit($("#login"), (login) => {
  $("#login").elements.password.value = "";
  logIn(login).then(() => open(), (error) => open(error.message));
});
for (const form of document.querySelectorAll("main form")) {
  onSubmit(form, (fields) => {
    go(fields);
    panels[form.dataset.panel].refresh(); // the question may be the same as before
  });
}
$("#planner").elements.plan.addEventListener("change", ({ target }) =>
  fill($("#subject"), SUBJECTS[target.value]));
$("#refused").addEventListener("change", ({ target }) => go({ refused: target.checked, before: "" }));
$("#filter").addEventListener("input", ({ target }) => hostTable.change({ filter: target.value }));
$("#measure").addEventListener("change", redrawMaps);
$("#close-decision").addEventListener("click", () => go({ decision: "", at: "" }));
$("#log-out").addEventListener("click", () => {
  history.replaceState(null, "", location.pathname);
  logOut();
});
addEventListener("resize", redrawMaps);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawMaps);
addEventListener("hashchange", () => follow(current()));
navigation.addEventListener("followed", ({ detail }) => follow(detail));
session.addEventListener("ended", ({ detail }) => open(detail));
document.addEventListener("visibilitychange", () => refresh((panel) => panel.refresh()));
setInterval(() => refresh((panel) => panel.refreshIfDue()), REFRESH_MS);
open();
