// The address's fragment says what is shown, so Back, reload and bookmarks all work.

import { wish } from "./address.js";
import { leaveComparison, showComparison, takeDropped } from "./compare.js";
import { byId, isTyping } from "./parts.js";
import { leaveSearch, searchByFile, showSearch } from "./search.js";
import { showMoment } from "./watch.js";

function route() {
  const wanted = wish();
  const comparing = wanted.has("compare");
  // Before the page's height changes, which would lose the scroll position.
  if (comparing) leaveSearch();
  else leaveComparison();
  byId("search-screen").hidden = comparing;
  byId("compare-screen").hidden = !comparing;
  const screen = comparing ? showComparison(wanted) : showSearch(wanted);
  const subject = showMoment(wanted) ?? screen;
  document.title = subject ? `${subject} – reelseek` : "reelseek";
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || isTyping(event) || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  byId("query").select();
});

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  if (wish().has("compare")) takeDropped(file, event.target);
  else searchByFile(file);
});

history.scrollRestoration = "manual";
addEventListener("popstate", route);
route();
