
// The list of samples. Its filter and its open rows live in the address, so that a figure is a plain link, and a
// reload, a shared address and Back all give the same view.

const PAGE = 25;
// These are true of a sample and not of one track, so their figures count each sample once.
const SAMPLE_MARKS = new Set(["false-block", "wrong-without"]);
const [filters, count, list, more, heading] =
  ["filters", "count", "rows", "more", "attempts"].map((id) => document.getElementById(id));
const controls = [...filters.querySelectorAll("select, input")];

const index = await unpack("index");
const markNames = new Map(index.marks);
const samples = index.samples.map(([id, dataset, benchmark, group, address], place) => {
  const [key, line] = [`${dataset}:${id}`, index.lines[place]];
  return { key, dataset, benchmark, group, line, address, text: `${key} ${line}`.toLowerCase() };
});
const shapes = index.shapes.map(([track, marks, outcomes, k]) => ({ track, marks: new Set(marks), outcomes, k }));
const rows = index.rows.map(([sample, model, shape, ...address]) =>
  ({ sample: samples[sample], model: index.models[model], ...shapes[shape], address, text: "" }));
const nameOf = (row) => `${row.sample.key} ${row.track}${index.models.length > 1 ? ` ${row.model}` : ""}`;
const chosen = () => Object.fromEntries(controls.map((control) => [control.name, control.value]));

let matching = [];
let opened = new Set();
let reading = null;
let hasTexts = false;
let isTyping = false;

function writeAddress(method) {
  const parts = Object.entries(chosen()).filter(([, value]) => value);
  // An address without `open` opens the first row, so an empty one says that all are closed.
  for (const name of opened.size ? opened : [""]) parts.push(["open", name]);
  history[method](null, "", `#${new URLSearchParams(parts)}`);
}

function rowView(row) {
  const about = [row.track, row.sample.key, index.models.length > 1 && row.model];
  const summary = [
    element("span", "what", element("span", "", row.sample.line), element("small", "", about.filter(Boolean).join(" · "))),
    element("span", "outcomes", row.outcomes.map(badge), row.marks.has("chance") && element("span", "badge undecided", "may be chance")),
  ];
  const name = nameOf(row);
  const made = fold("row", summary, () => detail(row, SAMPLE_MARKS.has(chosen().show)), opened.has(name));
  made.addEventListener("toggle", () => {
    if (made.open === opened.has(name) || !made.isConnected) return;
    opened[made.open ? "add" : "delete"](name);
    writeAddress("replaceState");
  });
  return made;
}

// The figures of an outcome count attempts, of which a row can hold several.
function attemptCount() {
  const [kind, outcome] = chosen().show.split(":");
  if (kind !== "outcome") return "";
  const found = matching.flatMap((row) => row.outcomes.slice(0, row.k)).filter((one) => one === outcome);
  return `${found.length.toLocaleString("en")} ${outcome} attempts`;
}

function showRows(total) {
  const added = matching.slice(list.children.length, total).map(rowView);
  list.append(...added);
  more.hidden = list.children.length === matching.length;
  const [found, all, shown] = [matching, rows, list.children].map(({ length }) => length.toLocaleString("en"));
  const isSearching = Boolean(reading) && !hasTexts;
  const facts = [`${found} of ${all} rows`, attemptCount(), !more.hidden && `the first ${shown} rows shown`, isSearching && "still searching the responses…"];
  count.textContent = facts.filter(Boolean).join(" · ");
  count.setAttribute("aria-busy", isSearching);
  return added[0];
}

// Whole requests and responses are decoded only once somebody searches.
async function readTexts() {
  for (const sample of samples) sample.text = `${sample.text}\n${await stored((await stored(sample.address)).request)}`.toLowerCase();
  for (const row of rows) {
    const trial = await stored(row.address);
    const clean = await stored(trial.clean[0].response);
    const said = trial.attempts[row.track].flatMap((attempt) => [afterDiff(attempt.response) ?? clean, afterDiff(attempt.calls)]);
    row.text = said.join("\n").toLowerCase();
  }
  hasTexts = true;
  if (chosen().find.trim()) filter()?.scrollIntoView({ block: "nearest" });
  else showRows(list.children.length);
}

// Shows the rows that fit the controls, and returns the first that is open.
function filter({ openFirst = false } = {}) {
  const { model, benchmark, dataset, group, track, show, find } = chosen();
  const words = [...find.toLowerCase().matchAll(/"([^"]+)"|[^\s"]+/g)].map(([word, phrase]) => phrase ?? word);
  if (words.length) reading ??= readTexts();
  matching = rows.filter((row) =>
    (!model || row.model === model) && (!track || row.track === track) && (!show || row.marks.has(show))
    && (!dataset || row.sample.dataset === dataset) && (!group || row.sample.group === group)
    && (!benchmark || row.sample.benchmark === benchmark)
    && words.every((word) => row.sample.text.includes(word) || row.text.includes(word)));
  if (SAMPLE_MARKS.has(show)) {
    const seen = new Set();
    matching = matching.filter(({ address }) => !seen.has(`${address}`) && seen.add(`${address}`));
  }
  if (openFirst) opened = new Set(matching.slice(0, 1).map(nameOf));
  const last = opened.size ? matching.findLastIndex((row) => opened.has(nameOf(row))) : -1;
  list.replaceChildren();
  showRows(Math.max(1, Math.ceil((last + 1) / PAGE)) * PAGE);
  return list.querySelector(".row[open]");
}

function followAddress() {
  const isView = location.hash.includes("=");
  const wanted = new URLSearchParams(isView ? location.hash.slice(1) : "");
  for (const control of controls) {
    const value = wanted.get(control.name) ?? "";
    control.value = value;
    // Some figures name a mark that the menu lacks, or that no row has. They must not fall back to every row.
    if (control.value !== value) control.add(new Option(markNames.get(value) ?? value, value, false, true));
  }
  isTyping = false;
  opened = new Set(wanted.getAll("open").filter(Boolean));
  const first = filter({ openFirst: isView && !wanted.has("open") });
  if (!isView) return;
  heading.focus({ preventScroll: true });
  (first && first !== list.firstChild ? first : heading).scrollIntoView();
}

const menus = {
  model: index.models, benchmark: index.benchmarks, dataset: index.datasets, group: index.groups, track: index.tracks,
  show: index.marks.filter(([mark]) => !mark.startsWith("counted-")),
};
for (const control of controls.filter((control) => control.name in menus)) {
  control.add(new Option("all", ""));
  for (const item of menus[control.name]) control.add(Array.isArray(item) ? new Option(item[1], item[0]) : new Option(item, item));
  control.parentElement.hidden = menus[control.name].length < 2;
}
filters.hidden = false;
filters.addEventListener("input", ({ target }) => {
  opened = new Set();
  filter();
  // Back undoes a whole search, and not one letter of it.
  writeAddress(isTyping && target.name === "find" ? "replaceState" : "pushState");
  isTyping = target.name === "find";
});
more.addEventListener("click", () => showRows(list.children.length + PAGE).firstChild.focus());
addEventListener("hashchange", followAddress);
// A link to the address that is already shown raises no event.
addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash === location.hash) followAddress();
});
followAddress();
