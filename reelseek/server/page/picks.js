// Hits that are picked for export. They outlast searches, and reloads of the tab.

import { busy, byId, element, fileName, span } from "./parts.js";
import { download } from "./server.js";

const picks = new Map(JSON.parse(sessionStorage.getItem("picks") ?? "[]"));

/** A pick keeps the key of its hit when its ends are moved. */
export const keyOf = (hit) => JSON.stringify([hit.video_id, hit.start_seconds, hit.end_seconds]);

export const pickOf = (key) => picks.get(key);

export function setPick(key, hit) {
  if (hit) picks.set(key, { video_id: hit.video_id, start_seconds: hit.start_seconds, end_seconds: hit.end_seconds });
  else picks.delete(key);
  changed();
}

export function pickBox(hit) {
  const ariaLabel = `Pick ${fileName(hit.video_id)}, ${span(hit.start_seconds, hit.end_seconds)}`;
  const box = element("input", {
    type: "checkbox",
    className: "pick",
    value: keyOf(hit),
    ariaLabel,
    title: "Pick for export",
  });
  box.checked = picks.has(box.value);
  box.onchange = () => setPick(box.value, box.checked && hit);
  return box;
}

function changed() {
  sessionStorage.setItem("picks", JSON.stringify([...picks]));
  byId("picks").hidden = !picks.size;
  byId("pick-count").textContent = `${picks.size} picked`;
  byId("picks-error").textContent = "";
  tickBoxes();
}

function tickBoxes() {
  for (const box of document.querySelectorAll(".pick")) box.checked = picks.has(box.value);
}

byId("picks").onsubmit = (event) => {
  event.preventDefault();
  const choices = Object.fromEntries(new FormData(byId("picks")));
  const body = JSON.stringify({ hits: [...picks.values()] });
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  busy(byId("export"), byId("picks-error"), () => download("export", choices, options));
};
byId("no-picks").onclick = () => {
  picks.clear();
  changed();
};
// Results that Back brings up may be older than the picks.
new MutationObserver(tickBoxes).observe(byId("results"), { childList: true });
changed();
