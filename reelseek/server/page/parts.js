// Small helpers. Text only ever enters the page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const address = (route, parameters) => `api/${route}?${new URLSearchParams(parameters)}`;

export async function ask(route, parameters = {}, options = {}) {
  const response = await fetch(address(route, parameters), options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.detail ?? `The server answered ${response.status}.`);
  return body;
}

export function clock(seconds) {
  const whole = Math.round(seconds);
  const two = (number) => String(number).padStart(2, "0");
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return hours ? `${hours}:${two(minutes)}:${two(whole % 60)}` : `${minutes}:${two(whole % 60)}`;
}

export const span = (start, end) => (end > start ? `${clock(start)}–${clock(end)}` : `at ${clock(start)}`);

export function setStatus(text, kind = "") {
  Object.assign(byId("status"), { textContent: text, className: kind });
}
