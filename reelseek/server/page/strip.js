// A video's whole length as a bar: where it stands, and spans that are marked on it.

import { clock, element } from "./parts.js";

export class Strip {
  #cursor = element("i", { className: "cursor" });
  #marks = element("div", { className: "marks" });
  #duration;

  constructor(duration, onSeek) {
    this.#duration = duration || 1;
    const slider = { tabIndex: 0, role: "slider", ariaLabel: "Position", ariaValueMin: 0, ariaValueMax: duration };
    this.view = element("div", { className: "strip", ...slider }, this.#marks, this.#cursor);
    this.onDrag(this.view, onSeek);
  }

  /** Calls `moved` with the time under the pointer while `handle` is dragged, and `dropped` after. */
  onDrag(handle, moved, dropped = () => {}) {
    const follow = ({ clientX }) => {
      const box = this.view.getBoundingClientRect();
      moved(Math.min(Math.max((clientX - box.left) / box.width, 0), 1) * this.#duration);
    };
    handle.onpointerdown = (event) => {
      event.stopPropagation();
      handle.setPointerCapture(event.pointerId);
      handle.onpointermove = follow;
      if (handle === this.view) follow(event);
    };
    handle.onlostpointercapture = () => {
      handle.onpointermove = null;
      dropped();
    };
  }

  showTime(seconds) {
    this.place(this.#cursor, seconds, seconds);
    Object.assign(this.view, { ariaValueNow: seconds.toFixed(1), ariaValueText: clock(seconds) });
  }

  mark(start, end, className, opacity = 1) {
    const cell = element("span", { className });
    cell.style.opacity = opacity;
    this.place(cell, start, end);
    this.#marks.append(cell);
  }

  unmark(selector) {
    for (const cell of this.#marks.querySelectorAll(selector)) cell.remove();
  }

  place(part, start, end) {
    const percent = (seconds) => `${(100 * seconds) / this.#duration}%`;
    Object.assign(part.style, { left: percent(start), width: percent(end - start) });
  }
}
