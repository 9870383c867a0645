// Playing what a browser cannot: the server converts the video from any time on, and each part is put in its place
// on the video's own clock.

import { request } from "./server.js";

const PREVIEW_SECONDS = 30;
const AHEAD_SECONDS = 15;
const SLACK_SECONDS = 0.001;

export const NO_CODEC = "This browser cannot play H.264 video.";

export const frameAt = (seconds, { fps }) => Math.floor((seconds + SLACK_SECONDS) * fps);

const once = (target, name) => new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));
const moment = () => new Promise((resolve) => setTimeout(resolve, 250));

export class Conversion {
  #source = new (window.MediaSource ?? window.ManagedMediaSource)();
  #video;
  #details;
  #onError;
  #buffer;
  // Feeds take turns at the buffer: each waits for the one that it has stopped.
  #turn;
  #latest = null;

  constructor(video, details, start, signal, onError) {
    [this.#video, this.#details, this.#onError] = [video, details, onError];
    const type = `video/mp4; codecs="avc1.640028${details.has_sound ? ", mp4a.40.2" : ""}"`;
    if (!this.#source.constructor.isTypeSupported(type)) {
      onError(new Error(NO_CODEC));
      return;
    }
    video.disableRemotePlayback = true;
    video.src = URL.createObjectURL(this.#source);
    this.#turn = once(this.#source, "sourceopen").then(() => {
      URL.revokeObjectURL(video.src);
      this.#source.duration = details.duration_seconds;
      this.#buffer = this.#source.addSourceBuffer(type);
    });
    video.addEventListener("seeking", () => this.#seek(video.currentTime), { signal });
    signal.addEventListener("abort", () => this.#latest.stopper.abort());
    this.#seek(start);
  }

  #seek(seconds) {
    const frame = frameAt(Math.min(seconds, this.#details.duration_seconds - 0.5 / this.#details.fps), this.#details);
    if (this.#latest && this.#isAtHand(seconds, frame)) return;
    this.#latest?.stopper.abort();
    const feed = (this.#latest = { frame, stopper: new AbortController(), hasBuffer: false });
    this.#turn = this.#turn
      .then(() => this.#run(feed))
      .catch((error) => feed.stopper.signal.aborted || this.#onError(error));
  }

  #isAtHand(seconds, frame) {
    const { buffered } = this.#video;
    if (!this.#latest.hasBuffer || !buffered.length) return frame === this.#latest.frame;
    return seconds >= buffered.start(0) && seconds <= buffered.end(0) + 1;
  }

  async #run(feed) {
    const [{ signal }, { fps, duration_seconds }] = [feed.stopper, this.#details];
    signal.throwIfAborted();
    this.#buffer.remove(0, Infinity);
    await once(this.#buffer, "updateend");
    feed.hasBuffer = true;
    const framesAPart = Math.ceil((PREVIEW_SECONDS - SLACK_SECONDS) * fps);
    for (let frame = feed.frame; frame / fps < duration_seconds - SLACK_SECONDS; frame += framesAPart) {
      while (frame > feed.frame && frame / fps > this.#video.currentTime + AHEAD_SECONDS && !signal.aborted)
        await moment();
      await this.#append(frame / fps, signal);
    }
    this.#source.endOfStream();
  }

  async #append(t, signal) {
    const reader = (await request("preview", { id: this.#details.video_id, t }, { signal })).body.getReader();
    // The part before may have been broken off.
    this.#buffer.abort();
    this.#buffer.timestampOffset = t;
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      this.#buffer.appendBuffer(read.value);
      await once(this.#buffer, "updateend");
    }
  }
}
