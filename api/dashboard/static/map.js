// The heat map: a canvas for each zone, with a cell for each node.

import { go } from "./address.js";
import { $, counted, el, fill, number, percent } from "./dom.js";

const SHADES = 10;
const HEIGHT = 250; // about how many pixels high the cells of all zones are together
const RESOURCES = ["VCPU", "MEMORY_MB", "DISK_GB"];

/** `measure` is the resource to colour by, or else the fullest. `chosen` is a host to outline. */
export function mapView(fleet, { width, measure, chosen }) {
  $("#tip").hidden = true;
  if (!fleet.nodes.length) return el("p.quiet", "There are no hosts.");
  const zones = new Map([...new Set(fleet.zones)].sort().map((zone) => [zone, []]));
  fleet.zones.forEach((zone, node) => zones.get(zone).push(node));
  const fitting = Math.floor(Math.sqrt((width * HEIGHT) / fleet.nodes.length));
  const pitch = Math.max(4, Math.min(28, fitting)), columns = Math.max(1, Math.floor(width / pitch));
  const style = { pitch, columns, colours: palette(), measure, chosen };
  return el("div.map", [...zones].map(([zone, nodes]) => [
    el("h3", zone, el("span.quiet", zoneFigures(fleet, nodes))),
    canvasOf(fleet, zone, nodes, style),
  ]));
}

function zoneFigures(fleet, nodes) {
  const sum = (column) => nodes.reduce((total, node) => total + column[node], 0);
  // Disk is left to the capacity view, as these columns leave out shared storage.
  const uses = ["VCPU", "MEMORY_MB"].filter((name) => sum(fleet.capacity[name]))
    .map((name) => `${name} ${percent(sum(fleet.used[name]) / sum(fleet.capacity[name]))}`);
  return [counted(nodes.length, "host"), counted(sum(fleet.servers), "server"), ...uses].join(" · ");
}

function canvasOf(fleet, zone, nodes, { pitch, columns, colours, measure, chosen }) {
  const canvas = el("canvas");
  const [width, height] = [columns * pitch, Math.ceil(nodes.length / columns) * pitch];
  const side = pitch - (pitch > 9 ? 2 : 1);
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  canvas.style.width = `${width}px`;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `The use of the hosts in ${zone}. Hosts has it as a table.`);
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
    if ([fleet.nodes[node], fleet.hosts[node]].includes(chosen)) outlines.push(corner);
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
    if (under(event) !== undefined) go({ host: fleet.nodes[under(event)] });
  });
  return canvas;
}

/** A node with none of these resources, as a bare metal one is, is either taken or free. */
function share(fleet, node, measure) {
  const present = (measure ? [measure] : RESOURCES)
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
    RESOURCES.filter((name) => fleet.capacity[name][node]).map((name) =>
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

export function legendView() {
  const { shades, disabled, down } = palette();
  const ramp = `linear-gradient(to right, ${shades.slice(0, SHADES)})`;
  const keys = [[ramp, "99%"], [shades[SHADES], "full"], [disabled, "disabled"], [down, "down"]];
  return el("div.legend.quiet", "0", keys.map(([background, text]) => {
    const swatch = el("i");
    swatch.style.background = background;
    return [swatch, text];
  }));
}
