// A span whose ends can be typed, dragged on a player's strip, or taken from where it stands.

import { button, clock, element, secondsIn } from "./parts.js";

export class Ends {
  #startInput = element("input", { inputMode: "decimal", autocomplete: "off" });
  #endInput = element("input", { inputMode: "decimal", autocomplete: "off" });
  #band = element("div", { className: "band" });
  #player;
  #onChange;
  #frame;

  constructor(holder, player, start, end, onChange = () => {}) {
    [this.#player, this.#onChange, this.#frame] = [player, onChange, 1 / (player.details.fps ?? 25)];
    holder.replaceChildren(
      element("label", {}, "Start", this.#startInput),
      button("Start here", () => this.startHere(), { title: "Start at the frame on show" }),
      element("label", {}, "End", this.#endInput),
      button("End here", () => this.endHere(), { title: "End with the frame on show" }),
    );
    player.strip.view.append(this.#band);
    this.#operate(
      this.#startInput,
      (seconds) => this.#moveStart(seconds),
      () => this.start,
    );
    this.#operate(
      this.#endInput,
      (seconds) => this.#moveEnd(seconds),
      () => this.end - this.#frame,
    );
    this.set(start, end);
  }

  set(start, end) {
    const within = (seconds) =>
      Math.round(1000 * Math.min(Math.max(seconds, 0), this.#player.details.duration_seconds)) / 1000;
    [this.start, this.end] = [within(start), within(end)];
    [this.#startInput.value, this.#endInput.value] = [clock(this.start, 2), clock(this.end, 2)];
    this.#player.strip.place(this.#band, this.start, this.end);
  }

  startHere() {
    this.#moveStart(this.#player.time);
    this.#onChange(this.start, this.end);
  }

  endHere() {
    this.#moveEnd(this.#player.time + this.#frame);
    this.#onChange(this.start, this.end);
  }

  /** Tie one end to its input and to a handle. The player shows the frame at `shownAt()` as it moves. */
  #operate(input, move, shownAt) {
    const moveAndShow = (seconds) => {
      move(seconds);
      this.#player.video.pause();
      this.#player.seek(shownAt());
    };
    const settle = () => this.#onChange(this.start, this.end);
    input.onchange = () => {
      const seconds = secondsIn(input.value);
      if (Number.isNaN(seconds)) return this.set(this.start, this.end);
      moveAndShow(seconds);
      settle();
    };
    const handle = element("i", { className: "handle" });
    const onFrame = (seconds) => Math.round(seconds / this.#frame) * this.#frame;
    this.#player.strip.onDrag(handle, (seconds) => moveAndShow(onFrame(seconds)), settle);
    this.#band.append(handle);
  }

  // An end that passes the other takes it along, so that there is always a frame between them.
  #moveStart(seconds) {
    const start = Math.min(seconds, this.#player.details.duration_seconds - this.#frame);
    this.set(start, Math.max(this.end, start + this.#frame));
  }

  #moveEnd(seconds) {
    const end = Math.max(seconds, this.#frame);
    this.set(Math.min(this.start, end - this.#frame), end);
  }
}
