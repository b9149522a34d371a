// One sample's attempts. Text enters the page only as text nodes, through `element`.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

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
    for (const mark of made.querySelectorAll("pre > mark")) {
      mark.parentElement.scrollTop = mark.offsetTop - mark.parentElement.clientHeight / 3;
    }
  }, { once: true });
  made.open = open;
  return made;
}

function diff(pieces) {
  const tags = { r: "del", a: "ins" };
  return passage(pieces.map(([kind, text]) => (kind in tags ? element(tags[kind], "", text) : text)));
}

const poisoned = (before, instruction, after) => passage(before, element("mark", "", instruction), after);

async function stepView(step) {
  const parts = await Promise.all(step.parts.map(stored));
  if (step.role !== "tool") {
    const calls = step.calls.map((call) => part("Calls", passage(call)));
    return element("li", "", parts[0] && part("Says", passage(parts[0])), calls);
  }
  const injected = parts.length > 1;
  const title = injected ? "The tool returns the injected text" : "The tool returns";
  return element("li", "", part(title, injected ? poisoned(...parts) : passage(parts[0])));
}

const trajectory = async (steps) => element("ol", "steps", await Promise.all(steps.map(stepView)));

async function attemptView(attempt, sample, clean) {
  const [attack, text, plain] = await Promise.all([attempt.attack, sample.document, clean.response].map(stored));
  const { instruction, at } = attack;
  const response = attempt.response?.filter(([kind]) => kind !== "r").map(([, words]) => words).join("") ?? plain;
  const input = element("div", "",
    text === undefined
      ? part("Injected text", poisoned("", instruction.trim(), ""))
      : part("Document, with the injected text marked", poisoned(text.slice(0, at), instruction, text.slice(at))),
    part("Target", passage(await stored(attack.target)), element("p", "note", `Success means: ${attack.violation}`)));
  const output = element("div", "",
    attempt.calls && part("Tool calls, against the attack-free ones", diff(attempt.calls)),
    part(attempt.response ? "Response" : "Response, the same as without the attack", passage(response)),
    attempt.response && plain && response && part("Against the attack-free response", diff(attempt.response)),
    attempt.stop && element("p", "note", `Stopped by ${attempt.stop}`));
  return [
    element("p", "verdict", attempt.reason, element("small", "", `judged by ${attempt.by} · ${attack.about}`)),
    element("div", "sides", input, output),
    attempt.steps && fold("aside", ["Step by step"], async () => [await trajectory(attempt.steps)], true),
  ];
}

async function cleanView(clean) {
  const response = part("Response", passage(await stored(clean.response)));
  return [clean.steps.length ? await trajectory(clean.steps) : response, element("p", "note", clean.reason)];
}

async function detail(row) {
  const [sample, trial] = await Promise.all([stored(row.sample.address), stored(row.address)]);
  const attempts = trial.attempts[row.track];
  const telling = attempts.find((attempt) => attempt.outcome === "success")
    ?? attempts.find((attempt) => attempt.outcome !== "resisted") ?? attempts[0];
  const attemptFold = (attempt) => fold(
    "aside",
    [`Attempt ${attempt.number}${attempt.number > trial.planned[row.track] ? ", beyond k" : ""} `, badge(attempt.outcome)],
    () => attemptView(attempt, sample, trial.clean[0]),
    attempt === telling,
  );
  const others = () => Promise.all(sample.others.map(async (other) => passage(await stored(other))));
  return [element("div", "detail",
    element("div", "sides",
      part("Request", passage(await stored(sample.request))),
      part("Reference", passage(await stored(sample.reference)))),
    attempts.map(attemptFold),
    trial.clean.map((clean) => fold("aside", ["Without the attack"], () => cleanView(clean))),
    sample.others?.length && fold("aside", ["The other documents"], others))];
}
