// A host's provider trees, and those of the pools that it reaches.

import { counted, el, gauge, number, row } from "./dom.js";

const MOST_TAGS = 6;

export function treesView({ trees, marker }) {
  return [
    !trees.length && el("p.quiet", "This host has no providers."),
    trees.map(treeView),
    marker && el("p.quiet", "There are more. Find a node by its own name."),
  ];
}

function treeView({ providers, servers, host, zone, state, disabled_reason: reason }) {
  const lists = new Map([[null, el("ul")]]);
  for (const provider of providers) {
    const children = el("ul");
    lists.set(provider.uuid, children);
    lists.get(provider.parent_uuid).append(el("li", providerView(provider), children));
  }
  const facts = host
    ? [el(state === "up" ? "b.good" : "b.bad", state), reason && el("span", ` (${reason})`),
      " · zone ", el("span", zone), ` · ${counted(servers, "server")}`]
    : "A provider of no host";
  return el("div", el("p.quiet", facts), lists.get(null));
}

function providerView({ name, inventories, traits, aggregates }) {
  const figures = Object.entries(inventories).map(([kind, stock]) => {
    const { used, capacity, total, reserved, allocation_ratio: ratio } = stock;
    const line = row(kind, gauge(used, capacity), `${number(used)} of ${number(capacity)}`);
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
