// The answer of `kilonova capacity`: as tiles for the whole fleet, and as the command's tables.

import { counted, el, gauge, number, percent, table } from "./dom.js";

const FIRST = ["VCPU", "PCPU", "MEMORY_MB", "DISK_GB"];
const MOST_TILES = 7;

export function totalsView({ fleet: { hosts, available, resources } }) {
  const tile = (title, figure, note, ...rest) => Object.assign(
    el("div.card", el("span.quiet", title), el("b", figure), el("span.quiet", note), rest),
    { title }, // a long one is cut short
  );
  const names = [...new Set([...FIRST, ...Object.keys(resources)])]
    .filter((name) => resources[name]?.capacity);
  return [
    tile("Hosts", number(hosts), `${number(available)} enabled and up`),
    names.slice(0, MOST_TILES).map((name) => {
      const { used, capacity, free } = resources[name];
      return tile(name, percent(used / capacity), `${number(free)} free`, gauge(used, capacity));
    }),
  ];
}

export function capacityView({ fleet, zones, aggregates }) {
  return [
    scopeView("The fleet", fleet, true),
    zones.map((zone) => scopeView(`Zone ${zone.name}`, zone, true)),
    aggregates.map((aggregate) => scopeView(`Aggregate ${aggregate.name}`, aggregate, false)),
  ];
}

function scopeView(title, { hosts, available, resources, flavors }, open) {
  const size = ` ${counted(hosts, "host")}, ${number(available)} enabled and up`;
  const headings = ["Total", "Reserved", "Capacity", "Used", "Use", "Free", "Stranded"];
  const details = el("details", el("summary", el("b", title), size), hosts > 0 && [
    table(
      ["Resource", ...headings.map((text) => `>${text}`)],
      Object.entries(resources).map(([name, { total, reserved, capacity, used, free, stranded }]) => [
        name, ...[total, reserved, capacity, used].map(number),
        capacity ? percent(used / capacity) : "-", number(free), number(stranded),
      ]),
    ),
    flavors.length > 0 && table(
      ["Flavor", ">More fit", "Runs out first"],
      flavors.map(({ flavor, fits, exact, problem, runs_out: runsOut }) =>
        [flavor, `${exact ? "" : "about "}${number(fits)}`, problem ?? runsOut]),
    ),
  ]);
  details.open = open;
  return details;
}
