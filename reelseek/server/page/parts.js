// Small helpers. Text only ever enters the page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

/** Children that are null, false or empty are left out. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const button = (text, onclick, properties = {}) =>
  element("button", { type: "button", onclick, ...properties }, text);

export const errorLine = () => element("p", { className: "error", role: "alert" });

/** Show an error in its place. One that comes from moving on to something else is none. */
export function complain(place, error) {
  if (error.name === "AbortError") return;
  place.textContent = error.message;
  place.scrollIntoView({ block: "nearest" });
}

/** Do a button's work, during which it shows that it is busy. */
export async function busy(control, errorPlace, work) {
  if (control.ariaBusy) return;
  errorPlace.textContent = "";
  control.ariaBusy = true;
  await work().catch((error) => complain(errorPlace, error));
  control.ariaBusy = null;
}

export function showCount(badge, count) {
  Object.assign(badge, { textContent: count, hidden: !count });
}

export const isTyping = (event) => event.target.matches("input:not([type=checkbox]), select");

export const isShortcut = (event) => event.altKey || event.ctrlKey || event.metaKey;

export const fileName = (id) => id.split("/").pop();

export const folderName = (id) => id.split("/").slice(0, -1).join("/");

export function clock(seconds, decimals = 0) {
  const [whole, fraction] = seconds.toFixed(decimals).split(".");
  const two = (number) => String(number).padStart(2, "0");
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const text = hours ? `${hours}:${two(minutes)}:${two(whole % 60)}` : `${minutes}:${two(whole % 60)}`;
  return fraction ? `${text}.${fraction}` : text;
}

/** The seconds in a text such as 75, 1:15 or 1:02:03.5, or NaN. */
export function secondsIn(text) {
  if (!/^(\d+:){0,2}\d+([.,]\d*)?$/.test(text.trim())) return NaN;
  return text
    .replace(",", ".")
    .split(":")
    .reduce((seconds, part) => seconds * 60 + Number(part), 0);
}

export const span = (start, end) => (end > start ? `${clock(start)}–${clock(end)}` : `at ${clock(start)}`);
