// What the page shows is kept in its URL, after the #, so that it survives a reload and the login.

import { el } from "./dom.js";

export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Announces a "followed" event with the changes, even if the URL stays the same. */
export const navigation = new EventTarget();

const fragment = (state) =>
  `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;

/** Sets some keys, removes those that are empty, and keeps the rest. */
export function go(changes) {
  const next = fragment({ ...current(), ...changes });
  if (next !== fragment(current())) history.pushState(null, "", next);
  navigation.dispatchEvent(new CustomEvent("followed", { detail: changes }));
}

/** A click keeps the other panels as they are. A copy of the link names only its own subject. */
export function link(text, changes) {
  const anchor = el("a", text);
  anchor.href = fragment(changes);
  anchor.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  });
  return anchor;
}

export const hostLink = (host) => link(host, { host });
export const serverLink = ({ name, uuid }) => link(name || uuid, { decision: uuid, at: "" });
