// The address's fragment says what is shown, so Back, reload and bookmarks all work.

import { showComparison } from "./compare.js";
import { ask, byId, setStatus } from "./parts.js";
import { HITS, showHits, showLoading } from "./results.js";

let pending = new AbortController();

async function show(view, comparing = false) {
  pending.abort();
  pending = new AbortController();
  byId("watch").close();
  byId("compare").hidden = !comparing;
  byId("comparison").hidden = true;
  for (const id of ["hits", "player-a", "player-b"]) byId(id).replaceChildren();
  try {
    await view(pending.signal);
  } catch (error) {
    if (error.name === "AbortError") return;
    byId("hits").replaceChildren();
    setStatus(error.message, "error");
  }
}

const results = (heading, route, parameters, options = {}) => async (signal) => {
  showLoading();
  const { hits } = await ask(route, { ...parameters, k: HITS }, { ...options, signal });
  showHits(hits, heading, parameters.q);
};

async function welcome(signal) {
  const { videos } = await ask("health", {}, { signal });
  const ready = `${videos.toLocaleString()} videos. Describe a scene, such as “a dog catches a frisbee”.`;
  setStatus(videos ? ready : "No videos yet. Add some with: reelseek extract FOLDER", "empty");
}

function route() {
  const wish = new URLSearchParams(location.hash.slice(1));
  const [q, like] = [wish.get("q"), wish.get("like")];
  byId("query").value = q ?? "";
  if (wish.has("compare")) show((signal) => showComparison(wish.get("a") ?? "", wish.get("b") ?? "", signal), true);
  else if (q) show(results(`Best matches for “${q}”`, "search", { q }));
  else if (like) show(results(`Videos like ${like}`, "search/like", { id: like }));
  else show(welcome);
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  history.pushState(null, "", `#${new URLSearchParams({ q: byId("query").value.trim() })}`);
  route();
};
byId("by-file").onclick = () => byId("upload").click();
byId("upload").onchange = ({ target }) => {
  const [file, body] = [target.files[0], new FormData()];
  body.append("file", file);
  target.value = "";
  show(results(`Videos like ${file.name}`, "search/upload", {}, { method: "POST", body }));
};
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  byId("query").select();
});
addEventListener("hashchange", route);
route();
