// A video with a timeline under it. Formats that the browser cannot play fall back to previews.

import { address, clock, element } from "./parts.js";

export class Player {
  #previewFrom = null;
  #wanted = 0;

  constructor(holder, details, start, autoplay) {
    this.details = details;
    this.video = element("video", { controls: true, playsInline: true, muted: true, autoplay });
    this.cursor = element("i", { className: "cursor" });
    this.strip = element("div", { className: "strip", tabIndex: 0, role: "slider", ariaLabel: "Position" }, this.cursor);
    Object.assign(this.strip, { ariaValueMin: 0, ariaValueMax: details.duration_seconds, ariaValueNow: start });
    this.note = element("p", { className: "quiet" });
    holder.replaceChildren(this.video, this.strip, this.note);

    this.strip.onclick = ({ clientX }) => {
      const box = this.strip.getBoundingClientRect();
      this.seek(((clientX - box.left) / box.width) * details.duration_seconds);
    };
    this.strip.onkeydown = ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (step) this.seek(this.time + step * Math.max(1, details.duration_seconds / 100));
    };
    this.video.ontimeupdate = () => {
      this.cursor.style.left = this.#percent(this.time);
      Object.assign(this.strip, { ariaValueNow: this.time, ariaValueText: clock(this.time) });
    };
    this.video.onerror = () => this.#fallBack();
    // A browser that knows the sound's codec but not the picture's reports no error.
    this.video.onloadedmetadata = () => this.video.videoWidth || this.#fallBack();
    this.video.onended = () => {
      if (this.#previewFrom !== null && this.time < details.duration_seconds - 1) {
        this.video.autoplay = true;
        this.#preview(this.time);
      }
    };

    this.#wanted = start;
    if (details.has_file) this.video.src = `${address("stream", { id: details.video_id })}#t=${start}`;
    else this.#unavailable("The store has this video's features, but its file is not available.");
  }

  get time() {
    return (this.#previewFrom ?? 0) + this.video.currentTime;
  }

  seek(seconds) {
    this.#wanted = Math.min(Math.max(seconds, 0), this.details.duration_seconds);
    const offset = this.#wanted - (this.#previewFrom ?? 0);
    if (this.#previewFrom === null || (offset >= 0 && offset < this.video.duration)) this.video.currentTime = offset;
    else this.#preview(this.#wanted);
  }

  mark(start, end, className, opacity = 1) {
    const cell = element("span", { className });
    Object.assign(cell.style, { left: this.#percent(start), width: this.#percent(end - start), opacity });
    this.cursor.before(cell);
  }

  #percent(seconds) {
    return `${(100 * seconds) / (this.details.duration_seconds || 1)}%`;
  }

  #fallBack() {
    if (this.#previewFrom === null) this.#preview(this.#wanted);
    else this.#unavailable("This video cannot be played.");
  }

  #preview(seconds) {
    this.#previewFrom = seconds;
    this.video.src = address("preview", { id: this.details.video_id, t: seconds });
    this.note.textContent = "Your browser cannot play this format, so this is a preview.";
  }

  #unavailable(reason) {
    this.video.hidden = true;
    this.note.textContent = reason;
  }
}
