// The grid of hits, and the dialog that plays one.

import { address, ask, byId, element, setStatus, span } from "./parts.js";
import { Player } from "./player.js";

export const HITS = 24;

export function showLoading() {
  setStatus("Searching…", "loading");
  byId("hits").replaceChildren(...Array.from({ length: 8 }, () => element("li", { className: "ghost", ariaHidden: true })));
}

export function showHits(hits, heading, text) {
  setStatus(hits.length ? heading : "No videos to show.", hits.length ? "" : "empty");
  byId("hits").replaceChildren(...hits.map((hit) => element("li", {}, card(hit, text))));
}

function card(hit, text) {
  const middle = (hit.start_seconds + hit.end_seconds) / 2;
  const image = element("img", { alt: "", loading: "lazy", src: address("thumbnail", { id: hit.video_id, t: middle }) });
  image.onerror = () => image.replaceWith(element("em", {}, "No picture"));
  return element(
    "button",
    { className: "card", title: hit.video_id, onclick: () => watch(hit, text).catch((error) => setStatus(error.message, "error")) },
    element("span", { className: "frame" }, image, element("time", {}, span(hit.start_seconds, hit.end_seconds))),
    element("span", { className: "caption" }, element("b", {}, hit.video_id), element("small", {}, hit.score.toFixed(3))),
  );
}

async function watch(hit, text) {
  const id = hit.video_id;
  const [details, match] = await Promise.all([ask("video", { id }), text ? ask("match", { id, q: text }) : null]);
  const player = new Player(byId("player"), details, hit.start_seconds, true);
  byId("title").textContent = id;
  byId("more").href = `#${new URLSearchParams({ like: id })}`;
  byId("versus").href = `#compare&${new URLSearchParams({ a: id })}`;
  byId("weights").replaceChildren(...weights("Video", match?.video_weights), ...weights("Query", match?.text_weights));
  if (match) {
    const [low, high] = [Math.min(...match.scores), Math.max(...match.scores)];
    match.scores.forEach((score, at) => {
      const end = match.seconds[at + 1] ?? details.duration_seconds;
      player.mark(match.seconds[at], end, "match", 0.08 + 0.92 * ((score - low) / (high - low || 1)) ** 2);
    });
    player.note.textContent ||= "The stronger the colour, the better that moment matches.";
  } else {
    player.mark(hit.start_seconds, hit.end_seconds, "match");
  }
  byId("watch").showModal();
}

function weights(side, shares = {}) {
  return Object.entries(shares).map(([name, value]) =>
    element("label", {}, `${side}: ${name} ${Math.round(100 * value)}%`, element("meter", { value })),
  );
}

byId("close").onclick = () => byId("watch").close();
byId("watch").onclose = () => byId("player").replaceChildren();
byId("hits").onkeydown = (event) => {
  const cards = [...byId("hits").querySelectorAll("button")];
  const columns = getComputedStyle(byId("hits")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step) return;
  event.preventDefault();
  cards[cards.indexOf(document.activeElement) + step]?.focus();
};
