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

export const number = (value) => NUMBERS.format(value);
export const percent = (share) => `${Math.floor(share * 100)}%`;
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

export function link(text, action) {
  const button = el("button.link", text);
  button.addEventListener("click", action);
  return button;
}

/** Returns a function that shows a promised content, unless a later one has been asked for. */
export function panel(element) {
  let latest;
  return async (content) => {
    latest = content;
    const shown = await Promise.resolve(content).catch((error) => el("p.problem", error.message));
    if (latest === content) fill(element, shown);
  };
}
