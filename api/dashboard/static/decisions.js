// Past placements and refusals: a page of them, and one in full.

import { hostLink, link } from "./address.js";
import { ask } from "./cloud.js";
import { counted, dateTime, el, table } from "./dom.js";
import { explanationView } from "./explain.js";

const PAGE = 50;

/** One more than a page is asked for, which shows whether there is another. */
export const loadDecisions = (question) => ask("decisions", { ...question, limit: PAGE + 1 });

export async function loadDecision({ decision: server, at }) {
  if (!at) return ask(`explain/${encodeURIComponent(server)}`);
  const { decisions } = await ask("decisions", { server, before: Number(at) + 1e-6, limit: 5 });
  const found = decisions.find((each) => each.at === Number(at));
  if (!found) throw new Error("This decision is not on record. Later ones may have pushed it out.");
  return found;
}

export function decisionsView({ decisions }, { before, refused }) {
  const rows = decisions.slice(0, PAGE).map(({ at, servers, explanation }) => [
    el("span.quiet", dateTime(at)),
    link(andMore(servers.map(nameOf)) ?? "a request", { decision: servers[0]?.uuid, at }),
    explanation.flavor,
    explanation.room_for < explanation.count
      ? el("span.bad", "No valid host")
      : link(andMore([...new Set(explanation.hosts)]), { host: explanation.hosts[0] }),
  ]);
  return [
    rows.length
      ? table(["Time", "Server", "Flavor", "Outcome"], rows)
      : el("p.quiet", `No ${before ? "older " : ""}${refused ? "refusal" : "decision"} is on record.`),
    el(
      "p.pages",
      before && link("Latest", { before: "" }),
      decisions.length > PAGE && link("Older", { before: decisions[PAGE - 1].at }),
    ),
  ];
}

export function decisionView({ at, request_id: request, servers, explanation }, { decision }) {
  const place = Math.max(0, servers.findIndex(({ uuid, name }) => [uuid, name].includes(decision)));
  const hosts = explanation.room_for < explanation.count ? [] : explanation.hosts;
  const title = servers.length ? nameOf(servers[place]) : "A request";
  return [
    el("p", el("b", title), hosts[place] && [" went to ", hostLink(hosts[place])],
      `, as decided at ${dateTime(at)}. `, el("span.quiet", request)),
    servers.length > 1 && el("details",
      el("summary", `One of a batch of ${counted(servers.length, "server")}`),
      table(["Server", "Host"], servers.map((server, n) =>
        [link(nameOf(server), { decision: server.uuid, at }), hosts[n] && hostLink(hosts[n])]))),
    explanationView(explanation),
  ];
}

const nameOf = ({ name, uuid }) => name || uuid;

function andMore(names) {
  return names.length > 1 ? `${names[0]} and ${names.length - 1} more` : names[0];
}
