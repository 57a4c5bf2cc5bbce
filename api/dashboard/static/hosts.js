// The table of hosts. All are sorted and filtered, but only one page becomes elements.

import { hostLink } from "./address.js";
import { button, counted, el, number, percent, stateView, table } from "./dom.js";

const PAGE = 50;
const { compare } = new Intl.Collator("en", { numeric: true });

export class HostTable {
  constructor(redraw) {
    this.redraw = redraw;
    this.reset();
  }

  reset() {
    Object.assign(this, { filter: "", column: 0, descending: false, start: 0 });
  }

  change(changes) {
    Object.assign(this, { start: 0 }, changes);
    this.redraw();
  }

  view(fleet) {
    const columns = columnsOf(fleet), nodes = this.#nodes(fleet, columns[this.column]);
    const start = this.start < nodes.length ? this.start : 0;
    const end = Math.min(start + PAGE, nodes.length);
    const shown = table(
      columns.map(({ title, numeric }) => (numeric ? `>${title}` : title)),
      nodes.slice(start, end).map((node) => columns.map(({ value, cell }) => cell(value(node)))),
    );
    shown.querySelectorAll("th").forEach((heading, column) => {
      const sorted = column === this.column;
      const descending = sorted ? !this.descending : Boolean(columns[column].numeric);
      if (sorted) heading.ariaSort = this.descending ? "descending" : "ascending";
      heading.replaceChildren(button(heading.textContent, () => this.change({ column, descending })));
    });
    if (!nodes.length) return el("p.quiet", "No host matches.");
    return [shown, el(
      "p.pages",
      el("span.quiet", `${number(start + 1)} to ${number(end)} of ${counted(nodes.length, "host")}`),
      start > 0 && button("Previous", () => this.change({ start: start - PAGE })),
      end < nodes.length && button("Next", () => this.change({ start: end })),
    )];
  }

  /** A node is kept if each word of the filter is in its names, its zone or its state. */
  #nodes({ nodes, hosts, zones, states }, { value, numeric }) {
    const words = this.filter.toLowerCase().split(/\s+/), sign = this.descending ? -1 : 1;
    const order = numeric ? (a, b) => a - b : compare;
    return [...nodes.keys()]
      .filter((n) => {
        const text = `${nodes[n]} ${hosts[n]} ${zones[n]} ${states[n]}`.toLowerCase();
        return words.every((word) => text.includes(word));
      })
      .sort((a, b) => sign * order(value(a), value(b)));
  }
}

function columnsOf({ nodes, zones, states, servers, used, capacity }) {
  return [
    { title: "Host", value: (n) => nodes[n], cell: hostLink },
    { title: "Zone", value: (n) => zones[n], cell: String },
    { title: "State", value: (n) => states[n], cell: stateView },
    { title: "Servers", value: (n) => servers[n], cell: number, numeric: true },
    ...Object.keys(used).map((name) => ({
      title: name,
      value: (n) => (capacity[name][n] ? used[name][n] / capacity[name][n] : -1),
      cell: (share) => (share < 0 ? "-" : percent(share)),
      numeric: true,
    })),
  ];
}
