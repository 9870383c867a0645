// What a viewer sees and hears of a player, for the videos of sounding.py. Runs in both browsers.
window.watching = {
  async until(isSo) {
    for (const deadline = Date.now() + 40_000; !isSo(); await new Promise((resolve) => setTimeout(resolve, 20))) {
      if (Date.now() > deadline) throw new Error(`never so: ${isSo} ${document.querySelector("#watch")?.innerText}`);
    }
    return isSo();
  },

  async ready(holder) {
    const video = await this.until(() => document.querySelector(`${holder} video`));
    await this.until(() => video.readyState >= 2 && !video.seeking);
    return video;
  },

  /** Eight colours across the frame on show. */
  async bars(holder) {
    const video = await this.ready(holder);
    // A frame is handed to the screen a little after its seek has ended.
    await new Promise((resolve) => setTimeout(resolve, 120));
    const context = new OffscreenCanvas(64, 48).getContext("2d");
    context.drawImage(video, 0, 0, 64, 48);
    return Array.from({ length: 8 }, (_, bar) => [...context.getImageData(8 * bar + 4, 24, 1, 1).data.slice(0, 3)]);
  },

  async colour(holder) {
    return (await this.bars(holder))[4];
  },

  /** The number that the frame on show carries. */
  async frame() {
    return (await this.bars("#player")).reduce((number, [red], bit) => (red > 128 ? number + 2 ** bit : number), 0);
  },

  /** Types each time as the clip's start, which seeks there. */
  async framesAt(times) {
    await this.ready("#player");
    const [input, frames] = [document.querySelector("#ends input"), []];
    for (const time of times) {
      input.value = time;
      input.dispatchEvent(new Event("change"));
      frames.push(await this.frame());
    }
    return frames;
  },

  /** Plays from one time to another. Tells where it stopped, and which second of the source sounded there. */
  async play(from, to) {
    const video = await this.ready("#player");
    // Without a sound device, Firefox lets no script listen. It only tells whether it decodes any sound.
    const listen = "mozHasAudio" in video ? () => null : this.listener(video);
    video.currentTime = from;
    await video.play();
    await this.until(() => video.currentTime >= to);
    const played = { at: video.currentTime, second: listen(), sounds: video.mozHasAudio ?? listen() !== null };
    video.pause();
    return played;
  },

  listener(video) {
    const context = new AudioContext();
    const analyser = new AnalyserNode(context, { fftSize: 4096, smoothingTimeConstant: 0 });
    context.createMediaElementSource(video).connect(analyser).connect(context.destination);
    return () => {
      const levels = new Float32Array(analyser.frequencyBinCount);
      analyser.getFloatFrequencyData(levels);
      const pitch = (levels.indexOf(Math.max(...levels)) * context.sampleRate) / analyser.fftSize;
      return Math.max(...levels) > -60 ? Math.round((pitch - 300) / 50) : null;
    };
  },
};
