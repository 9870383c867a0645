// The dialog that plays one moment, over the results that it came from.

import { amend, link, wish } from "./address.js";
import { Ends } from "./ends.js";
import { busy, byId, complain, element, fileName, isShortcut, isTyping } from "./parts.js";
import { keyOf, pickOf, setPick } from "./picks.js";
import { Player } from "./player.js";
import { ask, download } from "./server.js";

const dialog = byId("watch");
const error = byId("watch-error");
let watching = new AbortController();

/** Opens or closes as the address says. Gives the subject for the tab's title, if there is one. */
export function showMoment(wanted) {
  watching.abort();
  watching = new AbortController();
  const id = wanted.get("watch");
  if (!id) {
    dialog.close();
    return null;
  }
  byId("title").textContent = fileName(id);
  for (const part of ["path", "player", "weights", "watch-error"]) byId(part).replaceChildren();
  byId("trimming").hidden = byId("actions").hidden = true;
  if (!dialog.open) dialog.showModal();
  play(id, wanted, watching.signal).catch((trouble) => complain(error, trouble));
  return fileName(id);
}

async function play(id, wanted, signal) {
  const details = await ask("video", { id }, { signal });
  const [from, to] = [Number(wanted.get("from")) || 0, Number(wanted.get("to")) || details.duration_seconds];
  const asked = { video_id: id, start_seconds: from, end_seconds: to };
  const moment = { ...(pickOf(keyOf(asked)) ?? asked) };
  const player = new Player(byId("player"), details, moment.start_seconds, signal);
  player.play();
  byId("path").textContent = details.path ?? "";
  offerActions(player, moment, keyOf(asked), signal);
  const q = wanted.get("q");
  // The video plays without it, as in a store that has only words.
  const match = q && (await ask("match", { id, q }, { signal }).catch(() => null));
  if (match) showMatch(player, match);
}

function offerActions(player, moment, key, signal) {
  const id = moment.video_id;
  const refresh = () => {
    const [from, to] = [moment.start_seconds, moment.end_seconds];
    byId("link").href = link({ watch: id, from, to });
    byId("link").textContent = "Copy link";
    byId("more").href = link({ like: id, at: to > from ? `${from}-${to}` : null });
    byId("pick").textContent = pickOf(key) ? "Unpick" : "Pick";
  };
  const ends = new Ends(byId("ends"), player, moment.start_seconds, moment.end_seconds, (from, to) => {
    Object.assign(moment, { start_seconds: from, end_seconds: to });
    if (pickOf(key)) setPick(key, moment);
    amend({ from, to });
    refresh();
  });
  byId("play-span").onclick = () => player.playSpan(moment.start_seconds, moment.end_seconds);
  byId("download").onclick = () =>
    busy(byId("download"), error, () => download("cut", { id, start: moment.start_seconds, end: moment.end_seconds }));
  byId("pick").onclick = () => {
    setPick(key, !pickOf(key) && moment);
    refresh();
  };
  byId("versus").href = link({ compare: 1, a: id });
  const markEnd = (event) => {
    if (isTyping(event) || isShortcut(event)) return;
    if (event.key === "i") ends.startHere();
    if (event.key === "o") ends.endHere();
  };
  dialog.addEventListener("keydown", markEnd, { signal });
  for (const part of ["trimming", "download", "pick"]) byId(part).hidden = !player.details.has_file;
  byId("actions").hidden = false;
  refresh();
}

function showMatch(player, { seconds, scores, video_weights, text_weights }) {
  const [low, high] = [Math.min(...scores), Math.max(...scores)];
  scores.forEach((score, at) => {
    const strength = ((score - low) / (high - low || 1)) ** 2;
    player.strip.mark(seconds[at], seconds[at + 1] ?? player.details.duration_seconds, "match", 0.08 + 0.92 * strength);
  });
  if (scores.length) player.legend.textContent = "The stronger the colour, the better the match.";
  byId("weights").replaceChildren(...weights("Video", video_weights), ...weights("Query", text_weights));
}

function weights(side, shares) {
  return Object.entries(shares).map(([name, value]) =>
    element("label", {}, `${side}: ${name} ${Math.round(100 * value)}%`, element("meter", { value })),
  );
}

dialog.onclose = () => {
  if (dialog.open || !wish().has("watch")) return;
  if (history.state?.overResults) return history.back();
  amend({ watch: null, from: null, to: null });
  dispatchEvent(new PopStateEvent("popstate"));
};
dialog.onmousedown = ({ clientX: x, clientY: y }) => {
  const box = dialog.getBoundingClientRect();
  if (x < box.left || x > box.right || y < box.top || y > box.bottom) dialog.close();
};
byId("close").onclick = () => dialog.close();
byId("link").onclick = async (event) => {
  event.preventDefault();
  try {
    await navigator.clipboard.writeText(byId("link").href);
    byId("link").textContent = "Copied";
  } catch {
    // Plain HTTP from another machine has no clipboard.
    prompt("The link to this moment:", byId("link").href);
  }
};
