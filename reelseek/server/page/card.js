// One hit in the grid.

import { go, link } from "./address.js";
import { element, fileName, folderName, isShortcut, span } from "./parts.js";
import { pickBox } from "./picks.js";
import { url } from "./server.js";

export function card(hit, search) {
  const { video_id: id, start_seconds: from, end_seconds: to } = hit;
  const href = link({ ...search, watch: id, from, to });
  const onclick = (event) => {
    if (isShortcut(event) || event.shiftKey) return;
    event.preventDefault();
    go(href, { overResults: true });
  };
  const facts = [folderName(id), hit.recorded?.slice(0, 10)].filter(Boolean).join(" · ");
  const opener = element(
    "a",
    { href, onclick, title: hit.path ?? id, draggable: false },
    element("span", { className: "frame" }, picture(hit), element("time", {}, span(from, to))),
    element(
      "span",
      { className: "caption" },
      element("b", {}, fileName(id)),
      facts && element("small", {}, facts),
      hit.words && element("q", {}, hit.words),
    ),
  );
  return element("li", { className: "card" }, opener, hit.path && !hit.missing && pickBox(hit));
}

function picture(hit) {
  if (hit.missing) return element("em", {}, "File not found");
  const t = (hit.start_seconds + hit.end_seconds) / 2;
  const image = element("img", {
    alt: "",
    loading: "lazy",
    draggable: false,
    src: url("thumbnail", { id: hit.video_id, t }),
  });
  image.onload = () => image.classList.toggle("tall", image.naturalHeight >= image.naturalWidth);
  image.onerror = () => image.replaceWith(element("em", {}, "No picture"));
  return image;
}
