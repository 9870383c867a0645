// Reading and changing the address's fragment.

import { query } from "./server.js";

export const wish = () => new URLSearchParams(location.hash.slice(1));

export const link = (parameters) => `#${query(parameters)}`;

/** Show an address. Asking again for the one on show adds nothing to the history. */
export function go(address, state = null) {
  if (address === location.hash) history.replaceState(state, "", address);
  else history.pushState(state, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Note a change that is already on show. */
export function amend(changes) {
  history.replaceState(history.state, "", link({ ...Object.fromEntries(wish()), ...changes }));
}

// An address cannot hold a file from disk, so it holds a name for one, which is good until the page is reloaded.
const FILE = "file://";
const files = new Map();

export function nameFor(file) {
  const name = `${FILE}${Date.now().toString(36)}${files.size}/${file.name}`;
  files.set(name, file);
  return name;
}

export const isFile = (name) => name.startsWith(FILE);

export function fileOf(name) {
  if (files.has(name)) return files.get(name);
  throw new Error(`Choose “${name.split("/").pop()}” again: a page forgets its files when it is reloaded.`);
}
