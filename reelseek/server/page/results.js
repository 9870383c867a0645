// One search's hits, as a grid that grows on scrolling.

import { card } from "./card.js";
import { button, element, errorLine, isShortcut } from "./parts.js";
import { keyOf } from "./picks.js";

const PAGE = 24;
const MOST_HITS = 1000;

export class Results {
  failed = false;
  #heading = element("h1", { role: "status" }, "Searching…");
  #notes = element("div", { className: "notes" });
  #strong = element("ol", { className: "hits", ariaLabel: "Matches" });
  #weak = element("ol", { className: "hits", ariaLabel: "Weak matches" });
  #error = errorLine();
  #more = button("More hits", () => this.#grow(), { className: "more", hidden: true });
  #nearEnd = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && this.#grow(), { rootMargin: "600px" });
  #waiting = [];
  #known = new Set();
  #search;
  #subject;
  #find;
  #nextCount;

  /** `find(k)` asks the server for the best k. */
  constructor(search, subject, find, firstCount = PAGE) {
    [this.#search, this.#subject, this.#find, this.#nextCount] = [search, subject, find, firstCount];
    const caution = element("p", { className: "quiet" }, "These are the nearest, but no better than chance.");
    const weak = element("section", { className: "weak" }, element("h2", {}, "Weak matches"), caution, this.#weak);
    const ghosts = Array.from({ length: 8 }, () => element("li", { className: "ghost", ariaHidden: true }));
    this.#strong.append(...ghosts);
    this.view = element(
      "div",
      { onkeydown: moveAmongCards },
      this.#heading,
      this.#notes,
      this.#strong,
      weak,
      this.#error,
      this.#more,
    );
    this.#grow().then(() => ghosts.forEach((ghost) => ghost.remove()));
  }

  async #grow() {
    if (this.#more.ariaBusy) return;
    this.#more.ariaBusy = true;
    this.#error.textContent = "";
    this.#nearEnd.disconnect();
    try {
      if (!this.#waiting.length) await this.#fetch();
      for (const hit of this.#waiting.splice(0, PAGE))
        (hit.weak ? this.#weak : this.#strong).append(card(hit, this.#search));
      this.#heading.textContent = this.#describe();
      this.#more.hidden = !this.#waiting.length && !this.#nextCount;
      this.#nearEnd.observe(this.#more);
    } catch (error) {
      this.failed = !this.#known.size;
      this.#heading.hidden = this.failed;
      this.#error.textContent = error.message;
    }
    this.#more.ariaBusy = null;
  }

  /** A longer answer repeats the shorter one, though not always in the same order. */
  async #fetch() {
    const count = this.#nextCount;
    const { hits, notes = [] } = await this.#find(count);
    this.#nextCount = hits.length === count && count < MOST_HITS ? Math.min(4 * count, MOST_HITS) : 0;
    this.#waiting = hits.filter((hit) => !this.#known.has(keyOf(hit)));
    for (const hit of hits) this.#known.add(keyOf(hit));
    this.#notes.replaceChildren(...notes.map((note) => element("p", {}, note)));
  }

  #describe() {
    if (!this.#known.size) return `No hits for ${this.#subject}`;
    if (!this.#strong.querySelector(".card")) return `No good match for ${this.#subject}`;
    return `${this.#search.q ? "Best matches for" : "Videos like"} ${this.#subject}`;
  }
}

function moveAmongCards(event) {
  const grid = event.target.closest(".hits");
  if (!grid || isShortcut(event)) return;
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step) return;
  event.preventDefault();
  const cards = [...event.currentTarget.querySelectorAll(".card")];
  cards[cards.indexOf(event.target.closest(".card")) + step]?.querySelector("a").focus();
}
