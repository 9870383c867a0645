// The Compare screen: what to compare, and asking for the verdict.

import { fileOf, go, isFile, link, nameFor, wish } from "./address.js";
import { Marking } from "./marking.js";
import { byId, complain, element, fileName } from "./parts.js";
import { ask, posting, request } from "./server.js";
import { Side, Take } from "./takes.js";
import { clearVerdict, showVerdict } from "./verdict.js";

const marking = new Marking(outdate);
const reference = new Side(byId("player-a"), (take, player) => marking.show(take, player));
const attempt = new Side(byId("player-b"));
const attemptTake = new Take("Attempt", attempt, outdate);
let takes = [];
let choices = { procedures: [], models: [] };
let asking = new AbortController();

/** Gives the subject for the tab's title. */
export function showComparison(wanted) {
  outdate();
  const [names, steps] = [wanted.getAll("a"), stepsIn(wanted)];
  for (const take of takes.splice(Math.max(names.length, 1))) take.view.remove();
  while (takes.length < Math.max(names.length, 1)) addTake();
  takes.forEach((take, number) =>
    take.set(
      names[number] ?? "",
      steps.filter((step) => step.reference === number),
    ),
  );
  attemptTake.set(wanted.get("b") ?? "");
  offerChoices(wanted);
  renewChoices();
  if (!wanted.has("procedure")) reference.show(takes.includes(reference.take) ? reference.take : takes[0]);
  attempt.show(attemptTake);
  marking.list();
  if (attemptTake.name && (names.length || wanted.has("procedure")))
    compare(wanted.get("procedure"), wanted.get("model"));
  else (names.length ? attemptTake : takes[0]).input.focus();
  return attemptTake.name ? `Compare ${fileName(attemptTake.name)}` : "Compare";
}

export function leaveComparison() {
  outdate();
  reference.show(null);
  attempt.show(null);
  byId("report").close();
}

/** A file goes to the side that it was dropped on, or else to the first that is empty. */
export function takeDropped(file, target) {
  const isReference = target.closest("#reference") || !(target.closest("#attempt") || takes[0].name);
  (isReference && !byId("takes").hidden ? reference.take : attemptTake).choose(nameFor(file));
}

function stepsIn(wanted) {
  try {
    return [...JSON.parse(wanted.get("steps") ?? "[]")];
  } catch {
    return [];
  }
}

/** What was found no longer answers what the screen asks. */
function outdate() {
  asking.abort();
  asking = new AbortController();
  byId("compare").ariaBusy = null;
  for (const place of ["compare-error", "steps-error"]) byId(place).textContent = "";
  clearVerdict([reference, attempt]);
}

function addTake() {
  const remove = () => {
    takes = takes.filter((each) => each !== take);
    take.view.remove();
    outdate();
    reference.show(takes[0]);
  };
  const take = new Take(takes.length ? "Another take" : "Reference", reference, outdate, takes.length ? remove : null);
  takes.push(take);
  byId("takes").append(take.view);
  return take;
}

function offerChoices(wanted) {
  const offer = (id, none, names) => {
    const chosen = wanted.get(id) ?? "";
    const options = [...new Set(["", ...names, chosen])].map((name) =>
      element("option", { value: name }, name || none),
    );
    byId(id).replaceChildren(...options);
    byId(id).value = chosen;
    byId(`${id}-choice`).hidden = options.length === 1;
  };
  offer(
    "procedure",
    "The reference below",
    choices.procedures.map(({ name }) => name),
  );
  offer("model", "None", choices.models);
  byId("takes").hidden = byId("add-take").hidden = wanted.has("procedure");
}

async function renewChoices() {
  const fresh = await ask("procedures").catch(() => choices);
  if (JSON.stringify(fresh) === JSON.stringify(choices)) return;
  choices = fresh;
  offerChoices(wish());
}

/** The server numbers the stored references first, and then the files. */
function inOrderSent() {
  const named = byId("takes").hidden ? [] : takes.filter((take) => take.name);
  return [...named.filter((take) => !isFile(take.name)), ...named.filter((take) => isFile(take.name))];
}

const stepsOf = (sent) => sent.flatMap((take, number) => take.steps.map((step) => ({ ...step, reference: number })));

/** The server plays only stored videos, and a procedure may have been learnt from other files. */
function savedReference(name) {
  const take = new Take("", reference).set(name);
  take.absence = `“${fileName(name)}” is not in the store. Add it with reelseek extract to play it here.`;
  return take;
}

async function compare(procedure, model) {
  const [{ signal }, sent] = [asking, inOrderSent()];
  const stored = (some) => some.map(({ name }) => name).filter((name) => !isFile(name));
  const files = (some) =>
    some
      .map(({ name }) => name)
      .filter(isFile)
      .map(fileOf);
  const verify = (extras) => {
    const steps = stepsOf(sent);
    const form = posting({ a: files(sent), b: files([attemptTake]), steps: steps.length ? JSON.stringify(steps) : "" });
    const parameters = { reference: stored(sent), attempt: stored([attemptTake]), procedure, model, ...extras };
    return request("verify", parameters, { ...form, signal });
  };
  // A box that cannot find its video has said so already.
  const found = await Promise.all([...sent, attemptTake].map((take) => take.details));
  if (signal.aborted || found.includes(null)) return;
  byId("compare").ariaBusy = true;
  try {
    const verdict = await (await verify({ pictures: true })).json();
    await reference.show(sent[verdict.a_index] ?? savedReference(verdict.a));
    await attempt.show(attemptTake);
    signal.throwIfAborted();
    showVerdict(verdict, reference, attempt, () => verify({ report: true }));
  } catch (error) {
    const places = { a: (sent[error.index] ?? sent[0])?.error, b: attemptTake.error, steps: byId("steps-error") };
    complain(places[error.field] ?? byId("compare-error"), error);
  }
  if (!signal.aborted) byId("compare").ariaBusy = null;
}

byId("compare-form").onsubmit = (event) => {
  event.preventDefault();
  const sent = inOrderSent();
  const steps = stepsOf(sent);
  const [procedure, model] = [byId("procedure").value, byId("model").value];
  const a = sent.map((take) => take.name);
  go(
    link({ compare: 1, a, b: attemptTake.name, procedure, model, steps: steps.length ? JSON.stringify(steps) : null }),
  );
  for (const take of procedure ? [attemptTake] : [takes[0], attemptTake]) {
    if (!take.name) take.error.textContent = "Name a video, or choose a file.";
  }
};
byId("procedure").onchange = ({ target }) => {
  outdate();
  byId("takes").hidden = byId("add-take").hidden = Boolean(target.value);
  reference.show(target.value ? null : takes[0]);
};
byId("model").onchange = outdate;
byId("add-take").onclick = () => addTake().input.focus();
byId("play-both").onclick = () => {
  const players = [reference.player, attempt.player].filter(Boolean);
  const isPlaying = players.some(({ video }) => !video.paused);
  for (const player of players) {
    if (isPlaying) player.video.pause();
    else player.play();
  }
};
const labelPlayBoth = () => {
  const isPlaying = [reference, attempt].some(({ player }) => player && !player.video.paused);
  byId("play-both").textContent = isPlaying ? "Pause both" : "Play both";
};
for (const name of ["play", "pause", "emptied"]) byId("compare-screen").addEventListener(name, labelPlayBoth, true);
byId("attempt-box").append(attemptTake.view);
