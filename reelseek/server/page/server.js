// Asking the server. What goes wrong becomes an Error with a sentence to show.

import { element } from "./parts.js";

/** Leaves out what is null or empty, and repeats a name for each item of a list. */
export function query(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== ""));
}

export const url = (route, parameters) => `api/${route}?${query(parameters)}`;

export async function request(route, parameters = {}, options = {}) {
  const response = await fetch(url(route, parameters), options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const { detail, field, index } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `The server answered ${response.status}.`), { field, index });
}

export const ask = async (...what) => (await request(...what)).json();

const MOST_UPLOAD_BYTES = 2 ** 30;

/** The options that send a form of files and texts. */
export function posting(fields) {
  const body = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) {
      if (value.size > MOST_UPLOAD_BYTES) {
        throw new Error(`“${value.name}” is over 1 GiB. Add it with reelseek extract, then choose it by name.`);
      }
      body.append(name, value);
    }
  }
  return { method: "POST", body };
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function download(...what) {
  const response = await request(...what);
  const [, name] = response.headers.get("Content-Disposition").match(/filename\*?=(?:utf-8''|")([^"]*)/);
  save(await response.blob(), decodeURIComponent(name));
}
