// A host's provider trees, servers, NUMA cells and devices, and the pools that it reaches.

import { hostLink, link, serverLink } from "./address.js";
import { ask } from "./cloud.js";
import { counted, el, gauge, number, row, stateView, table } from "./dom.js";

const MOST_TAGS = 6;
const MOST_LISTS = 10; // a bare metal host has many nodes, and each list of servers is a request

export async function loadTrees({ host }) {
  const { trees, marker } = await ask("tree", { host });
  const listed = trees.filter((tree) => tree.host && tree.servers).slice(0, MOST_LISTS);
  const withServers = async (tree) => listed.includes(tree)
    ? { ...tree, residents: await ask("servers", { root: tree.providers[0].uuid }) }
    : tree;
  return { trees: await Promise.all(trees.map(withServers)), marker };
}

export function treesView({ trees, marker }) {
  return [
    !trees.length && el("p.quiet", "This host has no providers."),
    trees.map(treeView),
    marker && el("p.quiet", "There are more. Find a node by its own name."),
  ];
}

function treeView(tree) {
  const { providers, servers, host, zone, state, disabled_reason: reason, cells, devices } = tree;
  const lists = new Map([[null, el("ul")]]);
  for (const provider of providers) {
    const children = el("ul");
    lists.set(provider.uuid, children);
    lists.get(provider.parent_uuid).append(el("li", providerView(provider), children));
  }
  const facts = host
    ? [stateView(state), reason && el("span", ` (${reason})`),
      " · zone ", el("span", zone), ` · ${counted(servers, "server")} · `,
      link("Plan a drain", { view: "plans", plan: "drain-host", of: host })]
    : "A provider of no host";
  return el(
    "div",
    el("p.quiet", facts),
    lists.get(null),
    cells.length > 0 && [el("h3", "NUMA cells"), cellsView(cells)],
    devices.length > 0 && [el("h3", "PCI devices"), devicesView(devices)],
    host && servers > 0 && [el("h3", "Servers"), serversView(tree)],
  );
}

function serversView({ residents, providers }) {
  if (!residents) return el("p.quiet", "They are listed under ", hostLink(providers[0].name), ".");
  return el("p.names", residents.servers.map(serverLink), residents.more && "and more");
}

function cellsView(cells) {
  const headings = ["Cell", ">Memory used, MB", ">Shared CPUs used", ">Dedicated free", "Pages free"];
  return table(headings, cells.map((cell) => [
    String(cell.id),
    partOf(cell.memory_used, cell.memory_mb),
    partOf(cell.shared_used, cell.shared_cpus),
    number(cell.dedicated_free),
    cell.pages.map(({ size_kb: size, free, total }) =>
      el("p", `${number(size)} KiB: ${partOf(free, total)}`)),
  ]));
}

function devicesView(devices) {
  return table(["Device", "Cell", ">Free"], devices.map(({ attributes, cell, free, total }) => [
    el("div.tags", Object.entries(attributes).map(([key, value]) => el("code", `${key}=${value}`))),
    String(cell ?? "any"),
    total === null ? number(free) : partOf(free, total),
  ]));
}

const partOf = (part, whole) => `${number(part)} of ${number(whole)}`;

function providerView({ name, inventories, traits, aggregates }) {
  const figures = Object.entries(inventories).map(([kind, stock]) => {
    const { used, capacity, total, reserved, allocation_ratio: ratio } = stock;
    const line = row(kind, gauge(used, capacity), partOf(used, capacity));
    line.title = `(${number(total)} - ${number(reserved)} reserved) × ${ratio}`;
    return line;
  });
  const tags = el("div.tags", traits.map((trait) => el("code", trait)));
  return [
    el("h3", name),
    el("table.figures", figures),
    traits.length > MOST_TAGS ? el("details", el("summary", `${traits.length} traits`), tags) : tags,
    aggregates.length > 0 && el("p.quiet", `In ${aggregates.join(", ")}`),
  ];
}
