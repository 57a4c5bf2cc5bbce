// The heat map: a canvas for each zone, with a cell for each node, and the totals above it.

import { $, counted, el, fill, gauge, number, percent } from "./dom.js";

const SHADES = 10;
const AREA = 200_000; // square pixels that the cells share
const RESOURCES = {
  VCPU: { title: "CPU", unit: "VCPU", per: 1 },
  MEMORY_MB: { title: "Memory", unit: "GB", per: 1024 },
  DISK_GB: { title: "Disk", unit: "GB", per: 1 },
};

export class HeatMap {
  #fleet = null;
  #chosen = null;

  constructor(onChoose) {
    this.onChoose = onChoose;
    $("#measure").addEventListener("change", () => this.#draw());
    addEventListener("resize", () => this.#draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
  }

  show(fleet) {
    this.#fleet = fleet;
    fill($("#totals"), fleet && totals(fleet));
    this.#draw();
  }

  mark(name) {
    this.#chosen = name;
    this.#draw();
  }

  #draw() {
    const fleet = this.#fleet;
    $("#tip").hidden = true;
    if (!fleet?.nodes.length) return fill($("#map"), fleet && el("p.quiet", "There are no hosts."));
    const zones = new Map([...new Set(fleet.zones)].sort().map((zone) => [zone, []]));
    fleet.zones.forEach((zone, node) => zones.get(zone).push(node));
    const pitch = Math.max(4, Math.min(28, Math.floor(Math.sqrt(AREA / fleet.nodes.length))));
    const columns = Math.max(1, Math.floor($("#map").clientWidth / pitch));
    const colours = palette();
    fill($("#legend"), legend(colours));
    fill($("#map"), [...zones].map(([zone, nodes]) => [
      el("h3", zone, el("span.quiet", counted(nodes.length, "host"))),
      this.#canvas(zone, nodes, pitch, columns, colours),
    ]));
  }

  #canvas(zone, nodes, pitch, columns, colours) {
    const fleet = this.#fleet, measure = $("#measure").value, canvas = el("canvas");
    const [width, height] = [columns * pitch, Math.ceil(nodes.length / columns) * pitch];
    const side = pitch - (pitch > 9 ? 2 : 1);
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    canvas.style.width = `${width}px`;
    canvas.setAttribute("role", "img");
    canvas.setAttribute("aria-label", `The use of the hosts in ${zone}`);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    [pen.strokeStyle, pen.lineWidth] = [colours.ink, 2];
    // Setting a colour costs more than filling a cell, so each is set once.
    const [cells, outlines] = [new Map(), []];
    nodes.forEach((node, place) => {
      const corner = [(place % columns) * pitch, Math.floor(place / columns) * pitch];
      const shade = Math.min(SHADES, Math.floor(share(fleet, node, measure) * SHADES));
      const colour = colours[fleet.states[node]] ?? colours.shades[shade];
      if (!cells.has(colour)) cells.set(colour, []);
      cells.get(colour).push(corner);
      if ([fleet.nodes[node], fleet.hosts[node]].includes(this.#chosen)) outlines.push(corner);
    });
    for (const [colour, corners] of cells) {
      pen.fillStyle = colour;
      for (const [x, y] of corners) pen.fillRect(x, y, side, side);
    }
    for (const [x, y] of outlines) pen.strokeRect(x + 1, y + 1, side - 2, side - 2);

    const under = ({ offsetX, offsetY }) =>
      nodes[Math.floor(offsetY / pitch) * columns + Math.floor(offsetX / pitch)];
    canvas.addEventListener("mousemove", (event) => showTip(fleet, under(event), event));
    canvas.addEventListener("mouseleave", () => showTip(fleet));
    canvas.addEventListener("click", (event) => {
      if (under(event) !== undefined) this.onChoose(fleet.nodes[under(event)]);
    });
    return canvas;
  }
}

/** A node with none of these resources, as a bare metal one is, is either taken or free. */
function share(fleet, node, measure) {
  const present = (measure ? [measure] : Object.keys(RESOURCES))
    .filter((name) => fleet.capacity[name][node] || fleet.used[name][node]);
  if (!present.length) return !measure && fleet.servers[node] ? 1 : 0;
  return Math.max(...present.map((name) => fleet.used[name][node] / fleet.capacity[name][node]));
}

function showTip(fleet, node, event) {
  const tip = $("#tip");
  tip.hidden = node === undefined;
  if (tip.hidden) return;
  fill(
    tip,
    el("b", fleet.nodes[node]),
    el("p", `${fleet.states[node]}, ${counted(fleet.servers[node], "server")}`),
    Object.keys(RESOURCES).filter((name) => fleet.capacity[name][node]).map((name) =>
      el("p", `${name} ${number(fleet.used[name][node])} of ${number(fleet.capacity[name][node])}`)),
  );
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - 290)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
}

function palette() {
  const style = getComputedStyle(document.documentElement);
  const colour = (name) => style.getPropertyValue(`--${name}`).trim();
  const mix = (step) =>
    `color-mix(in oklab, ${colour("full")} ${(100 * step) / (SHADES - 1)}%, ${colour("empty")})`;
  const shades = [...Array.from({ length: SHADES }, (_, step) => mix(step)), colour("warm")];
  return { shades, ink: colour("ink"), disabled: colour("disabled"), down: colour("bad") };
}

function legend({ shades, disabled, down }) {
  const ramp = `linear-gradient(to right, ${shades.slice(0, SHADES)})`;
  const keys = [[ramp, "99%"], [shades[SHADES], "full"], [disabled, "disabled"], [down, "down"]];
  return ["0", keys.map(([background, text]) => {
    const swatch = el("i");
    swatch.style.background = background;
    return [swatch, text];
  })];
}

function totals(fleet) {
  const sum = (column) => column.reduce((total, value) => total + value, 0);
  const having = (state) => number(fleet.states.filter((each) => each === state).length);
  const tile = (title, figure, ...rest) =>
    el("div.card", el("span.quiet", title), el("b", figure), rest);
  const unwell = `${having("disabled")} disabled, ${having("down")} down`;
  const occupied = `on ${counted(fleet.servers.filter(Boolean).length, "host")}`;
  return [
    tile("Hosts", number(fleet.nodes.length), el("span.quiet", unwell)),
    tile("Servers", number(sum(fleet.servers)), el("span.quiet", occupied)),
    Object.entries(RESOURCES).map(([name, { title, unit, per }]) => {
      const [used, capacity] = [sum(fleet.used[name]), sum(fleet.capacity[name])];
      const [part, whole] = [used, capacity].map((amount) => number(Math.round(amount / per)));
      const amounts = el("span.quiet", `${part} of ${whole} ${unit}`);
      return capacity > 0 && tile(title, percent(used / capacity), amounts, gauge(used, capacity));
    }),
  ];
}
