// A shadow's report: how kilonova's decisions compare with a stock scheduler's.

import { hostLink, serverLink } from "./address.js";
import { counted, dateTime, el, number, table } from "./dom.js";

const MOST_FINDINGS = 50;
const VERDICTS = { switch: "b.good", wait: "b", do_not_switch: "b.bad" };
const OUTCOMES = [
  ["agreed", "Agreed"],
  ["disagreed", "Disagreed", "disagreements"],
  ["refused_by_stock", "Refused by stock, with room", "refusals_with_room"],
  ["unsupported", "Unsupported", "unsupported_requests"],
  ["undecided", "Undecided", "undecided_requests"],
  ["dropped", "Dropped"],
];

export function shadowView(report) {
  const { requests, first_at: first, last_at: last, decision_ms: times } = report;
  if (!requests) return el("p.quiet", "No shadow has judged a request here.");
  return [
    el("p", el(VERDICTS[report.verdict], report.advice)),
    el("p.quiet", `${counted(requests, "request")}, from ${dateTime(first)} to ${dateTime(last)}.`,
      times && ` A decision took ${number(times.median)} ms at the median, ` +
        `and ${number(times.p99)} ms at the 99th percentile.`),
    table(["Outcome", ">Requests"], OUTCOMES.map(([key, title]) => [title, number(report[key])])),
    OUTCOMES.map(([, title, key]) => report[key]?.length > 0 && [
      el("h3", `${title}: the latest`),
      table(["Time", "Server", "Flavor", "Stock's host", "Ours", "Why"],
        report[key].slice(0, MOST_FINDINGS).map(findingCells)),
    ]),
  ];
}

function findingCells({ at, servers, flavor, stock_host: stock, our_host: ours, reason, rules }) {
  return [
    el("span.quiet", dateTime(at)),
    servers.length > 0 && serverLink({ uuid: servers[0] }),
    flavor,
    stock && hostLink(stock),
    ours && hostLink(ours),
    [reason, rules.map(({ text }) => el("p.quiet", text))],
  ];
}
