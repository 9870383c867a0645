// What a comparison found: the verdict, the checklist, the differences and the report.

import { busy, button, byId, element, fileName, span } from "./parts.js";
import { save } from "./server.js";

const STATES = { done: "Done", missing: "Missing", extra: "Extra", out_of_order: "Out of order", unsure: "Not sure" };

export function clearVerdict(sides) {
  for (const part of ["verdict", "findings"]) byId(part).replaceChildren();
  for (const { player } of sides) player?.strip.unmark(".difference");
}

export function showVerdict(verdict, reference, attempt, askForReport) {
  const report = button("Report", () => busy(report, byId("compare-error"), () => showReport(verdict, askForReport)));
  const doubt = verdict.doubt && element("p", {}, `${verdict.doubt.cause} ${verdict.doubt.remedy}`);
  const words = element("div", { className: "grow" }, element("h2", {}, verdict.summary), doubt);
  byId("verdict").replaceChildren(element("div", { className: `bar verdict ${verdict.verdict}` }, words, report));
  byId("verdict").scrollIntoView({ block: "nearest" });

  const shownTake = reference.take;
  const show = async (a, b) => {
    await reference.show(shownTake);
    for (const [{ player }, times] of [
      [reference, a],
      [attempt, b],
    ]) {
      player?.video.pause();
      if (times[0] !== null) player?.seek(times[0]);
    }
    byId("player-b").scrollIntoView({ block: "nearest", behavior: "smooth" });
  };
  const rowOf = (each, state, b) => finding(each, state, [each.a_start_seconds, each.a_end_seconds], b, show);
  const steps = verdict.steps.map((step) => rowOf(step, step.status, [step.start_seconds, step.end_seconds]));
  const differences = verdict.differences.map((each) =>
    rowOf(each, each.kind, [each.b_start_seconds, each.b_end_seconds]),
  );
  byId("findings").replaceChildren(
    ...section("checklist", "Checklist", steps),
    ...section("differences", "Differences", differences),
  );
  for (const each of verdict.differences) {
    reference.player?.strip.mark(each.a_start_seconds, each.a_end_seconds, `difference ${each.kind}`);
    attempt.player?.strip.mark(each.b_start_seconds, each.b_end_seconds, `difference ${each.kind}`);
  }
}

function section(id, heading, rows) {
  return rows.length ? [element("section", {}, element("h2", {}, heading), element("ol", { id }, ...rows))] : [];
}

/** `a` and `b` are its start and end in the reference and in the attempt, which may be null. */
function finding({ step, a_picture, b_picture }, state, a, b, show) {
  const sides = [
    ["reference", a, a_picture],
    ["attempt", b, b_picture],
  ];
  const pictures = sides.map(
    ([side, , src]) => src && element("img", { src, alt: `In the ${side}`, title: `In the ${side}` }),
  );
  const times = sides.filter(([, [start]]) => start !== null).map(([side, times]) => `${side} ${span(...times)}`);
  const words = element(
    "span",
    { className: "grow" },
    element("span", { className: `state ${state}` }, STATES[state]),
    step && element("b", {}, step),
    ...times.map((text) => element("small", {}, text)),
  );
  return element("li", {}, element("button", { type: "button", onclick: () => show(a, b) }, words, ...pictures));
}

async function showReport(verdict, askForReport) {
  const page = await (await askForReport()).blob();
  byId("report-page").srcdoc = await page.text();
  byId("save-report").onclick = () => save(page, `${fileName(verdict.b)}.report.html`);
  byId("report").showModal();
}
