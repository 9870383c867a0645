// A video with a strip under it. Its clock is the store's, whatever the file's format.

import { Conversion, frameAt, NO_CODEC } from "./conversion.js";
import { clock, complain, element, errorLine, isShortcut } from "./parts.js";
import { url } from "./server.js";
import { Strip } from "./strip.js";

// Stored times are rounded. A seek to just before a frame's start would show the frame before it.
const INTO_FRAME_SECONDS = 0.002;

export class Player {
  video = element("video", { controls: true, playsInline: true, preload: "auto" });
  legend = element("span");
  #clock = element("time");
  #error = errorLine();
  #span = null;
  #wantsToPlay = false;

  /** Plays in `holder` until `signal` aborts. */
  constructor(holder, details, start, signal) {
    const { video } = this;
    this.details = details;
    this.strip = new Strip(details.duration_seconds, (seconds) => this.seek(seconds));
    const footer = element("p", { className: "quiet under" }, this.#clock, this.legend);
    holder.replaceChildren(video, this.#error, this.strip.view, footer);
    holder.addEventListener("keydown", (event) => this.#obey(event), { signal });
    signal.addEventListener("abort", () => {
      video.removeAttribute("src");
      video.load();
    });

    video.muted = localStorage.getItem("muted") === "true";
    video.onvolumechange = () => localStorage.setItem("muted", video.muted);
    video.ontimeupdate = video.onseeking = () => this.#follow();
    if (!details.has_file) this.#fail(new Error(details.trouble));
    else if (details.media_type && video.canPlayType(details.media_type)) this.#playFile(start, signal);
    else this.#playConverted(start, signal);
    this.#showTime(start);
  }

  /** When the frame on show starts. */
  get time() {
    return frameAt(this.video.currentTime, this.details) / this.details.fps;
  }

  seek(seconds) {
    const last = this.details.duration_seconds - 0.5 / (this.details.fps ?? 25);
    this.video.currentTime = Math.max(Math.min(seconds + INTO_FRAME_SECONDS, last), 0);
  }

  play() {
    this.#wantsToPlay = true;
    // A browser may refuse until the page has been clicked. The video then waits on its first frame.
    if (this.details.has_file) this.video.play().catch(() => {});
  }

  playSpan(start, end) {
    this.seek(start);
    this.#span = { start, end };
    this.play();
  }

  #playFile(start, signal) {
    const { video } = this;
    const fallBack = () => signal.aborted || this.#playConverted(video.currentTime || start, signal);
    video.onerror = fallBack;
    // A browser that knows the sound's codec but not the picture's reports no error.
    video.onloadedmetadata = () => video.videoWidth || fallBack();
    video.src = url("stream", { id: this.details.video_id });
    this.seek(start);
  }

  #playConverted(start, signal) {
    const { video } = this;
    video.onloadedmetadata = null;
    video.onerror = () => this.#fail(new Error(NO_CODEC));
    new Conversion(video, this.details, start, signal, (error) => this.#fail(error));
    this.seek(start);
    if (this.#wantsToPlay) this.play();
  }

  #fail(error) {
    this.video.hidden = !this.video.videoWidth;
    complain(this.#error, error);
  }

  #follow() {
    const [{ currentTime, seeking }, span] = [this.video, this.#span];
    this.#showTime(currentTime);
    if (!span || (currentTime >= span.start && currentTime < span.end)) return;
    this.#span = null;
    if (seeking) return;
    this.video.pause();
    this.seek(span.end - 1 / this.details.fps);
  }

  #showTime(seconds) {
    this.strip.showTime(seconds);
    this.#clock.textContent = `${clock(seconds, 1)} / ${clock(this.details.duration_seconds, 1)}`;
  }

  /** The video's own controls, once they have the focus, take keys themselves. */
  #obey(event) {
    if (event.target === this.video || isShortcut(event) || !this.details.has_file) return;
    const [frame, leap] = [1 / this.details.fps, Math.min(5, Math.max(1, this.details.duration_seconds / 20))];
    const step = { ArrowLeft: -leap, ArrowRight: leap, ",": -frame, ".": frame }[event.key];
    if (step) this.seek(this.time + step);
    else if (event.key === "m") this.video.muted = !this.video.muted;
    else if (event.key === " " && this.video.paused) this.play();
    else if (event.key === " ") this.video.pause();
    else return;
    event.preventDefault();
  }
}
