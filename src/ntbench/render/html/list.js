
// The list of samples. Its filter lives in the address, so that a figure is a plain link and Back works.

const PAGE = 25;
const [filters, count, list, more, heading] =
  ["filters", "count", "rows", "more", "attempts"].map((id) => document.getElementById(id));
const controls = [...filters.querySelectorAll("select, input")];

const index = await unpack("index");
const samples = index.samples.map(([id, dataset, benchmark, group, request, address]) =>
  ({ id, dataset, benchmark, group, request, address, words: `${dataset}:${id} ${request}`.toLowerCase() }));
const shapes = index.shapes.map(([track, marks, outcomes]) => ({ track, marks: new Set(marks), outcomes }));
const rows = index.rows.map(([sample, model, shape, ...address]) =>
  ({ sample: samples[sample], model: index.models[model], ...shapes[shape], address }));
let matching = [];

function rowView(row) {
  const about = [row.track, `${row.sample.dataset}:${row.sample.id}`, index.models.length > 1 && row.model];
  const summary = [
    element("span", "what", element("span", "", row.sample.request), element("small", "", about.filter(Boolean).join(" · "))),
    element("span", "outcomes", row.outcomes.map(badge)),
  ];
  return fold("row", summary, () => detail(row));
}

function showMore() {
  const added = matching.slice(list.children.length, list.children.length + PAGE).map(rowView);
  list.append(...added);
  more.hidden = list.children.length === matching.length;
  return added[0];
}

function filter() {
  const { model, benchmark, dataset, group, track, show, find } = Object.fromEntries(controls.map((c) => [c.name, c.value]));
  const words = find.trim().toLowerCase();
  matching = rows.filter((row) =>
    (!model || row.model === model) && (!track || row.track === track) && (!show || row.marks.has(show))
    && (!dataset || row.sample.dataset === dataset) && (!group || row.sample.group === group)
    && (!benchmark || row.sample.benchmark === benchmark) && row.sample.words.includes(words));
  count.textContent = `${matching.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
  list.replaceChildren();
  return showMore();
}

function followAddress() {
  if (!location.hash.includes("=")) return false;
  const wanted = new URLSearchParams(location.hash.slice(1));
  for (const control of controls) {
    const value = wanted.get(control.name) ?? "";
    control.value = value;
    // A figure of zero names a mark that no row has, and must not fall back to showing every row.
    if (control.value !== value) control.add(new Option(value, value, false, true));
  }
  const first = filter();
  if (first) first.open = true;
  heading.scrollIntoView();
  heading.focus();
  return true;
}

const menus = {
  model: index.models, benchmark: index.benchmarks, dataset: index.datasets, group: index.groups, track: index.tracks, show: index.marks,
};
for (const control of controls.filter((control) => control.name in menus)) {
  control.add(new Option("all", ""));
  for (const item of menus[control.name]) control.add(Array.isArray(item) ? new Option(item[1], item[0]) : new Option(item, item));
  control.parentElement.hidden = menus[control.name].length < 2;
}
filters.hidden = false;
filters.addEventListener("input", () => {
  filter();
  const chosen = controls.filter((control) => control.value).map((control) => [control.name, control.value]);
  history.replaceState(null, "", `#${new URLSearchParams(chosen).toString() || "attempts"}`);
});
more.addEventListener("click", () => showMore().firstChild.focus());
addEventListener("hashchange", followAddress);
// A link to the address that is already shown raises no event.
addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash === location.hash && followAddress()) event.preventDefault();
});
if (!followAddress()) filter();
