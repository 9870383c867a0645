// The boxes that each name a video to compare, and the two sides that play them.

import { fileOf, isFile, nameFor } from "./address.js";
import { button, byId, complain, element, errorLine, fileName } from "./parts.js";
import { Player } from "./player.js";
import { ask, posting } from "./server.js";

/** A stored video by any name that the command line takes, or a file from disk. */
export class Take {
  name = "";
  steps = [];
  /** Resolves to the video's details, or to null once `error` says why there are none. */
  details = null;
  error = errorLine();
  /** What stands in the player's place without details. */
  absence = "No video";
  #side;
  #onChange;
  #failed = false;

  constructor(label, side, onChange, onRemove) {
    [this.#side, this.#onChange] = [side, onChange];
    this.input = element("input", { ariaLabel: label, placeholder: "A stored video's name", autocomplete: "off" });
    this.input.setAttribute("list", "ids");
    this.input.onchange = () => this.choose(this.input.value.trim());
    this.input.onkeydown = ({ key }) => key === "Enter" && this.#submit();
    this.input.oninput = () => suggest(this.input.value);
    this.input.onfocus = () => {
      suggest(this.input.value);
      side.show(this);
    };
    const chooser = element("input", { type: "file", hidden: true });
    chooser.onchange = () => {
      if (chooser.files.length) this.choose(nameFor(chooser.files[0]));
      chooser.value = "";
    };
    const remover = onRemove && button("Remove", onRemove, { className: "plain" });
    const row = element(
      "div",
      { className: "bar" },
      this.input,
      button("File…", () => chooser.click()),
      chooser,
      remover,
    );
    this.view = element("div", { className: "take" }, row, this.error);
  }

  get label() {
    return isFile(this.name) ? fileName(this.name) : this.name;
  }

  set(name, steps = []) {
    this.steps = steps;
    this.error.textContent = "";
    if (name !== this.name || this.#failed) {
      [this.name, this.#failed] = [name, false];
      this.details = name ? this.#look(name) : null;
    }
    this.input.value = this.label;
    return this;
  }

  choose(name) {
    if (name === this.label) return;
    this.set(name);
    this.#onChange();
    this.#side.show(this);
  }

  #submit() {
    this.choose(this.input.value.trim());
    byId("compare-form").requestSubmit();
  }

  async #look(name) {
    try {
      return await (isFile(name) ? ask("uploads", {}, posting({ file: fileOf(name) })) : ask("video/named", { name }));
    } catch (error) {
      if (name !== this.name) return null;
      this.#failed = true;
      complain(this.error, error);
      return null;
    }
  }
}

async function suggest(contains) {
  const ids = await ask("videos", { contains }).catch(() => []);
  byId("ids").replaceChildren(...ids.map((value) => element("option", { value })));
}

/** Plays one take at a time. */
export class Side {
  take = null;
  player = null;
  #holder;
  #onShow;
  #details = null;
  #playing = new AbortController();
  #ready = null;

  constructor(holder, onShow = () => {}) {
    [this.#holder, this.#onShow] = [holder, onShow];
  }

  /** Resolves once the take's player is there. */
  show(take) {
    if (take !== this.take || take?.details !== this.#details) this.#ready = this.#load(take);
    return this.#ready;
  }

  async #load(take) {
    this.#playing.abort();
    const { signal } = (this.#playing = new AbortController());
    this.take?.view.classList.remove("shown");
    take?.view.classList.add("shown");
    [this.take, this.#details, this.player] = [take, take?.details, null];
    this.#hold(take?.name ? "Loading…" : "Name a video, or drop a file here");
    this.#onShow(null, null);
    const details = await take?.details;
    if (signal.aborted || !take?.name) return;
    if (!details) return this.#hold(take.absence);
    this.player = new Player(this.#holder, details, 0, signal);
    this.player.legend.textContent = isFile(take.name) ? take.label : details.video_id;
    this.#onShow(take, this.player);
  }

  #hold(text) {
    this.#holder.replaceChildren(element("p", { className: "vacant" }, text));
  }
}
