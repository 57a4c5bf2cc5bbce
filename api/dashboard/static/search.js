// Finding hosts and servers by part of a name, or by UUID.

import { hostLink, link, serverLink } from "./address.js";
import { ask } from "./cloud.js";
import { el } from "./dom.js";

const MOST = 30;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

export async function search({ text }) {
  const lower = text.toLowerCase();
  const [fleet, { servers, more }] =
    await Promise.all([ask("fleet"), ask("servers", { search: text, limit: MOST })]);
  const hosts = [...new Set([...fleet.hosts, ...fleet.nodes])]
    .filter((name) => name.toLowerCase().includes(lower))
    .sort((a, b) => a.length - b.length);
  if (UUID.test(lower) && !servers.length) {
    // It may be a provider's, or that of an instance which a Nova manages.
    const [{ trees }, { decisions }] = await Promise.all([
      ask("tree", { host: lower }).catch(noTrees),
      ask("decisions", { server: lower, limit: 1 }),
    ]);
    if (trees.length) hosts.push(trees[0].providers[0].name);
    if (decisions.length) servers.push({ uuid: lower });
  }
  return { hosts: hosts.slice(0, MOST), servers, more: more || hosts.length > MOST };
}

function noTrees(error) {
  if (error.status !== 404) throw error;
  return { trees: [] };
}

export function searchView({ hosts, servers, more }, { text }) {
  const list = (title, links) => links.length > 0 && [el("h3", title), el("p.names", links)];
  return [
    list("Hosts", hosts.map(hostLink)),
    list("Servers", servers.map(serverLink)),
    !hosts.length && !servers.length && el("p", "No host or server matches ", el("b", text), "."),
    el("p.quiet", more && "There are more. Type more of the name. ", link("Close", { search: "" })),
  ];
}
