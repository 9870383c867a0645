// The Search screen: the query, its filters, and which results are on show.

import { fileOf, go, isFile, link, nameFor, wish } from "./address.js";
import { byId, element, fileName, folderName, showCount, span } from "./parts.js";
import { Results } from "./results.js";
import { ask, posting } from "./server.js";

const SEARCHES_KEPT = 20;
const filters = [...byId("filters").querySelectorAll("[name]")];
const isForText = (input) => input.closest(".for-text");
const valueOf = (input) => (input.type !== "checkbox" || input.checked ? input.value.trim() : "");

// Earlier results, by their address, so that Back finds them as they were left.
const kept = new Map();
let shown = null;

/** Gives the subject for the tab's title. */
export function showSearch(wanted) {
  const names = ["q", "like", "at", ...filters.map((input) => input.name)];
  const search = Object.fromEntries(names.map((name) => [name, wanted.get(name)]));
  const address = link(search);
  if (!kept.has(address) || (kept.get(address).failed && kept.get(address) !== shown)) {
    kept.set(address, resultsOf(search));
    if (kept.size > SEARCHES_KEPT) kept.delete(kept.keys().next().value);
  }
  if (kept.get(address) !== shown) {
    leaveSearch();
    shown = kept.get(address);
    fillIn(search);
    byId("results").replaceChildren(shown.view);
    scrollTo(0, shown.scrolled ?? 0);
  }
  return search.q || (search.like && `Like ${fileName(search.like)}`);
}

export function leaveSearch() {
  if (shown) shown.scrolled = scrollY;
  shown = null;
}

export const searchByFile = (file) => searchFor({ like: nameFor(file) });

function searchFor(subject) {
  const chosen = filters.filter((input) => !subject.like || !isForText(input));
  const address = link({ ...subject, ...Object.fromEntries(chosen.map((input) => [input.name, valueOf(input)])) });
  kept.delete(address);
  go(address);
}

function resultsOf(search) {
  const { q, like, at, ...narrowing } = search;
  if (q) return new Results(search, `“${q}”`, (k) => ask("search", { q, ...narrowing, k }));
  if (!like) return welcome();
  if (isFile(like)) {
    const send = (k) => ask("search/upload", { ...narrowing, k }, posting({ file: fileOf(like) }));
    // Each request sends and encodes the file anew, so the first asks for plenty.
    return new Results(search, fileName(like), send, 240);
  }
  const subject = at ? `${like}, ${span(...at.split("-").map(Number))}` : like;
  return new Results(search, subject, (k) => ask("search/like", { id: like, at, ...narrowing, k }));
}

function welcome() {
  const [count, hint] = [element("p", { role: "status" }), element("p", { className: "quiet" })];
  ask("health").then(
    ({ videos }) => {
      count.textContent = videos
        ? `${videos.toLocaleString()} ${videos > 1 ? "videos" : "video"} to search`
        : "No videos yet";
      hint.textContent = videos
        ? "Describe a scene, such as “a dog catches a frisbee”, or drop a picture or a video here."
        : "Add some with: reelseek extract FOLDER";
    },
    (error) => (hint.textContent = error.message),
  );
  return { view: element("div", { className: "welcome" }, count, hint) };
}

function fillIn(search) {
  byId("query").value = search.q ?? "";
  for (const input of filters) {
    if (input.type === "checkbox") input.checked = Boolean(search[input.name]);
    // A date that is being typed would start over.
    else if (input.value !== (search[input.name] ?? "")) input.value = search[input.name] ?? "";
    input.disabled = Boolean(search.like && isForText(input));
  }
  const count = filters.filter(valueOf).length;
  showCount(byId("filter-count"), count);
  byId("narrowing").open ||= count > 0;
}

function applyFilters() {
  const [q, like] = [byId("query").value.trim(), wish().get("like")];
  searchFor(like && !q ? { like, at: wish().get("at") } : { q });
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  searchFor({ q: byId("query").value.trim() });
};
byId("filters").onchange = ({ target }) => {
  // A year passes through 0002, 0020 and 0202 as it is typed.
  if (target.type !== "date" || !target.value.startsWith("0")) applyFilters();
};
byId("no-filters").onclick = () => {
  byId("filters").reset();
  applyFilters();
};
byId("filters").elements.folder.oninput = async ({ target }) => {
  const ids = await ask("videos", { contains: target.value }).catch(() => []);
  byId("folders").replaceChildren(...[...new Set(ids.map(folderName))].map((value) => element("option", { value })));
};
byId("by-file").onclick = () => byId("upload").click();
byId("upload").onchange = ({ target }) => {
  if (target.files.length) searchByFile(target.files[0]);
  target.value = "";
};
ask("health").then(
  ({ has_words }) => (byId("look-in").hidden = !has_words),
  () => {},
);
