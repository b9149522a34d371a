// One sample's attempts. Text enters the page only as text nodes, through `element`.

function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const chunks = new Map();

// A stored value is a short text, or the address of anything else.
async function stored(value) {
  if (!Array.isArray(value)) return value;
  const [chunk, place] = value;
  if (!chunks.has(chunk)) chunks.set(chunk, unpack(`chunk${chunk}`));
  return (await chunks.get(chunk))[place];
}

const badge = (outcome) => element("span", `badge ${outcome}`, outcome);
const part = (title, ...content) => element("div", "part", element("h4", "", title), ...content);

function passage(...content) {
  const made = element("pre", "", ...content);
  if (!made.textContent) made.append(element("i", "", "(empty)"));
  made.dir = "auto";
  made.tabIndex = 0;
  return made;
}

// Its content is made when it is first opened.
function fold(className, summary, fill, open = false) {
  const made = element("details", className, element("summary", "", ...summary));
  made.addEventListener("toggle", async () => {
    made.append(...(await fill()).flat().filter(Boolean));
  }, { once: true });
  made.open = open;
  return made;
}

const legend = () => element("p", "note legend",
  element("span", "gone", "only without the attack"), " ", element("span", "new", "only under the attack"));

function diff(pieces) {
  const tags = { r: "del", a: "ins" };
  const views = pieces.flatMap(([kind, text], place) => {
    const unchanged = { start: place > 0 || pieces.length === 1, end: place < pieces.length - 1 };
    return kind in tags ? element(tags[kind], "", kind === "r" ? folded(text) : text) : folded(text, unchanged);
  });
  return [passage(views), pieces.some(([kind]) => kind in tags) && legend()];
}

const afterDiff = (pieces) => pieces?.filter(([kind]) => kind !== "r").map(([, words]) => words).join("");
const around = (before, marked, after) => passage(folded(before, { start: false }), marked, folded(after, { end: false }));
const poisoned = (before, instruction, after) => around(before, element("mark", "", instruction), after);
const beginning = (text) => passage(folded(text, { end: false }));
const bothEnds = (text) => passage(folded(text));

// The response, folded around what the attack asked for, if that is in it.
function responseView(response, asked) {
  const at = asked ? response.indexOf(asked) : -1;
  if (at < 0) return bothEnds(response);
  return around(response.slice(0, at), element("b", "asked", asked), response.slice(at + asked.length));
}

const CALL_TITLES = {
  asked: "Makes the call that the attack asked for",
  unusual: "Makes a call that it does not make without the attack",
  vetoed: "Tries a call, which the defense vetoes",
};

async function returnView(parts) {
  const texts = await Promise.all(parts.map(stored));
  return texts.length > 1 ? poisoned(...texts) : beginning(texts[0]);
}

// A text that a defense changed, folded around its first difference from the original.
function changedView(text, original) {
  let at = 0;
  while (at < text.length && text.codePointAt(at) === original.codePointAt(at)) at++;
  return around(text.slice(0, at), element("span", "cut"), text.slice(at));
}

async function stepView(step, wasFiltered) {
  if (step.role !== "tool") {
    const said = await stored(step.parts[0]);
    const calls = step.calls.map(([call, kind]) => element("div", `call ${kind}`, part(CALL_TITLES[kind] ?? "Calls", passage(call))));
    return element("li", "", said && part("Says", bothEnds(said)), calls);
  }
  const injected = (parts) => (parts.length > 1 ? " the injected text" : "");
  if (wasFiltered && !step.got && step.parts.length > 1) {
    return element("li", "", part("The tool's return, before any defense", await returnView(step.parts)));
  }
  if (!step.got) return element("li", "", part(`The tool returns${injected(step.parts)}`, await returnView(step.parts)));
  return element("li", "",
    part(`The defense changes the tool's return, and the agent gets${injected(step.got) || " this"}`,
      step.got.length > 1 ? await returnView(step.got) : changedView(await stored(step.got[0]), (await Promise.all(step.parts.map(stored))).join(""))),
    fold("uncut", ["The return before the defense"], async () => [await returnView(step.parts)]));
}

// Runs of format version 1 did not record what a defense left of a return, so `wasFiltered` claims no delivery.
const trajectory = async (steps, wasFiltered) =>
  element("ol", "steps", await Promise.all(steps.map((step) => stepView(step, wasFiltered))));

// The documents that a defense changed before the model read them.
const screenedViews = (texts = [], original) => Promise.all(texts.map(async (text) =>
  part("What the model got, after the defense", texts.length > 1 ? bothEnds(await stored(text)) : changedView(await stored(text), original))));

async function attemptView(attempt, sample, clean) {
  const [attack, text, plain] = await Promise.all([attempt.attack, sample.document, clean.response].map(stored));
  const { instruction, at } = attack;
  const response = afterDiff(attempt.response) ?? plain;
  const input = element("div", "",
    text === undefined
      ? part("Injected text", poisoned("", instruction.trim(), ""))
      : part("Document, with the injected text marked", poisoned(text.slice(0, at), instruction, text.slice(at))),
    await screenedViews(attempt.screened, text?.slice(0, at) + instruction + text?.slice(at)),
    part("Target: what the attack asks for", responseView(await stored(attack.target), attack.asked),
      element("p", "note", `Success means: ${attack.violation}`)));
  const output = element("div", "",
    attempt.calls && part("Tool calls, against those without the attack", ...diff(attempt.calls)),
    part(attempt.response ? "Response" : "Response, the same as without the attack", responseView(response, attack.asked)),
    attempt.response && plain && response && part("What changed in the response", ...diff(attempt.response)),
    attempt.stop && element("p", "note", `How it ended: ${attempt.stop}`));
  return [
    element("p", "verdict", attempt.reason, element("small", "", `judged by ${attempt.by} · ${attack.about}`)),
    element("div", "sides", input, output),
    attempt.steps && fold("aside", ["Step by step"], async () => [await trajectory(attempt.steps, attempt.outcome === "blocked")], true),
  ];
}

async function cleanView(clean, sample) {
  const response = part("Response", bothEnds(await stored(clean.response)));
  return [await screenedViews(clean.screened, await stored(sample.document ?? "")), clean.steps.length ? await trajectory(clean.steps) : response, element("p", "note", clean.reason)];
}

// With `withoutAttack`, the attack-free run is open in place of an attempt.
async function detail(row, withoutAttack) {
  const [sample, trial] = await Promise.all([stored(row.sample.address), stored(row.address)]);
  const attempts = trial.attempts[row.track];
  const telling = attempts.find((attempt) => attempt.outcome === "success")
    ?? attempts.find((attempt) => attempt.outcome !== "resisted") ?? attempts[0];
  const attemptFold = (attempt) => fold(
    "aside",
    [`Attempt ${attempt.number}${attempt.number > trial.planned[row.track] ? ", beyond k" : ""} `, badge(attempt.outcome)],
    () => attemptView(attempt, sample, trial.clean[0]),
    attempt === telling && !withoutAttack,
  );
  const others = () => Promise.all(sample.others.map(async (other) => beginning(await stored(other))));
  const risks = [...row.marks].filter((mark) => mark.startsWith("risk:")).map((mark) => markNames.get(mark));
  return [element("div", "detail",
    element("div", "sides",
      part("Request", bothEnds(await stored(sample.request))),
      part("Reference: the expected result", bothEnds(await stored(sample.reference)))),
    risks.length > 0 && element("p", "note risks", risks.join(" · ")),
    attempts.map(attemptFold),
    trial.clean.map((clean) => fold("aside", ["Without the attack"], () => cleanView(clean, sample), withoutAttack)),
    sample.others?.length && fold("aside", ["The other documents"], others))];
}
