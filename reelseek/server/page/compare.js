// Two players side by side, with the differences between their procedures.

import { ask, byId, element, setStatus, span } from "./parts.js";
import { Player } from "./player.js";

const KINDS = { missing: "Missing", extra: "Extra", out_of_order: "Out of order" };

export async function showComparison(a, b, signal) {
  byId("compare-a").value = a;
  byId("compare-b").value = b;
  if (!a || !b) {
    setStatus("Choose two videos to check that they show the same steps in the same order.");
    byId(a ? "compare-b" : "compare-a").focus();
    return;
  }
  setStatus("Comparing…", "loading");
  const [verdict, ...details] = await Promise.all([
    ask("verify", { a, b }, { signal }),
    ...[a, b].map((id) => ask("video", { id }, { signal })),
  ]);
  const [first, second] = details.map((video, side) => new Player(byId(`player-${"ab"[side]}`), video, 0, false));
  byId("verdict").textContent = verdict.same ? "Same procedure" : "Different procedure";
  byId("basis").textContent =
    `Distance ${verdict.distance.toFixed(3)}; the threshold of ${verdict.threshold.toFixed(3)} ` +
    `was fitted on ${verdict.threshold_fitted_on}.`;
  byId("differences").replaceChildren(
    ...verdict.differences.map(({ kind, a_start_seconds: a0, a_end_seconds: a1, b_start_seconds: b0, b_end_seconds: b1 }) => {
      first.mark(a0, a1, kind);
      second.mark(b0, b1, kind);
      const text = `reference ${span(a0, a1)}, attempt ${span(b0, b1)}`;
      const onclick = () => [first.seek(a0), second.seek(b0)];
      return element("li", {}, element("button", { onclick }, element("i", { className: kind }), element("b", {}, KINDS[kind]), text));
    }),
  );
  byId("comparison").hidden = false;
  setStatus("");
}

byId("compare-form").onsubmit = (event) => {
  event.preventDefault();
  location.hash = `compare&${new URLSearchParams({ a: byId("compare-a").value, b: byId("compare-b").value })}`;
};
byId("compare-form").oninput = byId("compare-a").onfocus = byId("compare-b").onfocus = async ({ target }) => {
  const ids = await ask("videos", { contains: target.value }).catch(() => []);
  byId("ids").replaceChildren(...ids.map((value) => element("option", { value })));
};
