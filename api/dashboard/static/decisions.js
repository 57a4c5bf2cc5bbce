// Recent placements and refusals.

import { el, link, row } from "./dom.js";

export const titleOf = ({ servers }) =>
  andMore(servers.map(({ name, uuid }) => name ?? uuid)) || "a request";

export function decisionsView({ decisions }, showDecision, showHost) {
  if (!decisions.length) return el("p.quiet", "Nothing has been scheduled yet.");
  const headings = ["Time", "Server", "Flavor", "Outcome"].map((text) => el("th", text));
  return el("table", el("tr", headings), decisions.map((decision) => {
    const { flavor, count, room_for: room, hosts } = decision.explanation;
    return row(
      new Date(decision.at * 1000).toLocaleTimeString([], { hour12: false }),
      link(titleOf(decision), () => showDecision(decision)),
      flavor,
      room < count
        ? el("span.bad", "No valid host")
        : link(andMore([...new Set(hosts)]), () => showHost(hosts[0])),
    );
  }));
}

function andMore(names) {
  return names.length > 1 ? `${names[0]} and ${names.length - 1} more` : names[0];
}
