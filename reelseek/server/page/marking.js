// Marking named steps on the reference that is on show.

import { Ends } from "./ends.js";
import { button, byId, element, showCount, span } from "./parts.js";

export class Marking {
  #take = null;
  #player = null;
  #ends = null;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    byId("step-form").onsubmit = (event) => {
      event.preventDefault();
      this.#add(byId("step-name").value.trim());
    };
  }

  show(take, player) {
    // A saved procedure's reference has no box, and its steps are settled.
    const canMark = take?.view.isConnected && player.details.has_file;
    [this.#take, this.#player] = canMark ? [take, player] : [null, null];
    byId("marking").hidden = !canMark;
    if (!canMark) return;
    this.#ends = new Ends(byId("step-ends"), player, 0, player.details.duration_seconds);
    this.list();
  }

  list() {
    if (!this.#take) return;
    const { steps } = this.#take;
    showCount(byId("step-count"), steps.length);
    byId("marked").replaceChildren(...steps.map((step) => this.#row(step)));
    this.#player.strip.unmark(".step");
    for (const step of steps) this.#player.strip.mark(step.start_seconds, step.end_seconds, "step");
  }

  #add(step) {
    if (!step) return;
    const { start, end } = this.#ends;
    const steps = [...this.#take.steps, { step, start_seconds: start, end_seconds: end }];
    this.#change(steps.sort((first, second) => first.start_seconds - second.start_seconds));
    // The next step most likely begins where this one ends.
    this.#ends.set(end, this.#player.details.duration_seconds);
    byId("step-name").value = "";
  }

  #row(step) {
    const show = () => this.#player.seek(step.start_seconds);
    const remove = () => this.#change(this.#take.steps.filter((each) => each !== step));
    return element(
      "li",
      { className: "bar" },
      element("b", { className: "grow" }, step.step),
      button(span(step.start_seconds, step.end_seconds), show, { className: "plain" }),
      button("Remove", remove, { className: "plain", ariaLabel: `Remove ${step.step}` }),
    );
  }

  #change(steps) {
    this.#take.steps = steps;
    this.#onChange();
    this.list();
  }
}
