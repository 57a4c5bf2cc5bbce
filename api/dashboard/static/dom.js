// Elements are built from nodes and strings. A string is always text, never markup.

export const $ = (selector) => document.querySelector(selector);

/** `el("p.quiet", "text", node)`. Lists are flattened, and what is false, null or "" is left out. */
export function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child);
  }
  return element;
}

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 2, signDisplay: "negative" });
// It rounds as Python does, so that the figures are those that the commands print.
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" });
const DATES = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" }); // ISO 8601

export const dateTime = (seconds) => DATES.format(seconds * 1000);
export const stateView = (state) => el(state === "up" ? "b.good" : "b.bad", state);
export const number = (value) => NUMBERS.format(value);
export const percent = (share) => `${WHOLE.format(share * 100)}%`;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const row = (...cells) => el("tr", cells.map((cell) => el("td", cell)));

/** One segment for each share. */
export function bar(...shares) {
  return el("div.bar", shares.map((share) => {
    const segment = el("i");
    segment.style.width = `${share > 0 ? Math.max(1, Math.min(share, 1) * 100) : 0}%`;
    return segment;
  }));
}

export function gauge(used, capacity) {
  const element = bar(used && used / capacity);
  element.classList.toggle("full", used >= capacity);
  return element;
}

export function button(text, action) {
  const element = el("button.link", text);
  element.addEventListener("click", action);
  return element;
}

/** A heading that starts with ">" has figures under it. A table that is too wide scrolls. */
export function table(headings, rows) {
  const line = (tag, cells) =>
    el("tr", cells.map((cell, n) => el(headings[n].startsWith(">") ? `${tag}.figure` : tag, cell)));
  const titles = headings.map((heading) => heading.replace(/^>/, ""));
  return el("div.scroll", el("table", line("th", titles), rows.map((cells) => line("td", cells))));
}
