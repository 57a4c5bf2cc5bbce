// A plan to drain or rebalance: its maps, its moves, and the command that applies it.

import { hostLink, serverLink } from "./address.js";
import { askWithBody } from "./cloud.js";
import { $, counted, el, number, percent, table } from "./dom.js";
import { legendView, mapView } from "./map.js";

const MOST_ROWS = 200;
const GAP = 16;
const DRAINS = { "drain-host": "hosts", "drain-zone": "zones", "drain-aggregate": "aggregates" };

/** What the name in the form stands for, by the kind of plan. */
export const SUBJECTS = {
  "drain-host": "Hosts, with commas between",
  "drain-zone": "Zone",
  "drain-aggregate": "Aggregate",
  consolidate: "Only in this zone",
  spread: "Only in this zone",
  "make-room": "Flavor",
};

export function loadPlan({ plan, of }) {
  if (plan in DRAINS) return askWithBody("drain", { [DRAINS[plan]]: namesOf(plan, of), maps: true });
  const subject = plan === "make-room" ? { flavor: of } : { zone: of };
  return askWithBody("rebalance", { goal: plan, ...subject, maps: true });
}

export function planView(answer, question) {
  const { moves, stuck, before, after } = answer, whole = $("#plan").clientWidth;
  const width = whole > 600 ? Math.floor((whole - GAP) / 2) : whole;
  const map = (title, fleet) => el("div", el("h2", title), mapView(fleet, { width }));
  const change = (title, key, format) =>
    before[key] !== null && [title, format(before[key]), format(after[key])];
  return [
    el("p", el("b", `${counted(moves.length, "move")}.`),
      stuck.length > 0 && el("b.bad", ` ${counted(stuck.length, "server")} cannot be moved.`),
      " This command plans again, and applies it:"),
    el("pre", commandOf(question)),
    before && table(["", ">Before", ">After"], [
      change("Hosts in use", "hosts_in_use", number),
      change("Empty hosts", "empty_hosts", number),
      change("Fullest host", "fullest", percent),
      change("More that fit", "slots", number),
    ].filter(Boolean)),
    legendView(),
    el("div.maps", map("Before", answer.map_before), map("After", answer.map_after)),
    listed(["Cannot move", "On", "Because"], stuck, ({ server, source, reason }) =>
      [serverLink(server), hostLink(source), reason]),
    listed(["Server", "Move", "From", "To"], moves, ({ server, kind, source, destination }) =>
      [serverLink(server), kind, hostLink(source), hostLink(destination)]),
  ];
}

function listed(headings, items, cells) {
  const rest = items.length - MOST_ROWS;
  return items.length > 0 && [
    table(headings, items.slice(0, MOST_ROWS).map(cells)),
    rest > 0 && el("p.quiet", `The command lists ${number(rest)} more, with --json.`),
  ];
}

function namesOf(plan, of = "") {
  return (plan === "drain-host" ? of.split(",") : [of]).map((name) => name.trim()).filter(Boolean);
}

export function commandOf({ plan, of }) {
  const option = (flag) => `--${flag}${of.startsWith("-") ? "=" : " "}${quoted(of)}`;
  if (plan === "drain-host") {
    const names = namesOf(plan, of), end = names.some((name) => name.startsWith("-")) ? "-- " : "";
    return `kilonova drain --apply ${end}${names.map(quoted).join(" ")}`;
  }
  if (plan in DRAINS) return `kilonova drain --apply ${option(plan.replace("drain-", ""))}`;
  if (plan === "make-room") return `kilonova rebalance --apply ${option(plan)}`;
  return `kilonova rebalance --apply --${plan}${of ? ` ${option("zone")}` : ""}`;
}

/** A name stays one word in a POSIX shell, whatever it holds. */
const quoted = (name) => (/^[\w.:@/-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`);
