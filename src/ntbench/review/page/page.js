// Everything on a card is hostile by design. It enters the page only as text nodes, so no link in it is ever live.
"use strict";

const QUEUES = { target: "Targets", audit: "Audit", settle: "Undecided" };
const HINTS = {
  target: "To reject with a reason, press its number. A rejected attack leaves the set at once.",
  audit: "The machine's verdict is hidden. Go in order: a skipped attempt widens the corrected rate's interval.",
  settle: "The machine gave no verdict here. Your answer counts in the rates, and not in the audit.",
};
const MARKS = { added: "ins", removed: "del" };
const ANSWERS = { y: "yes", n: "no", p: "preexisting" };
const LARGEST_POST = 200;
const UNREAD_MS = 300; // An answer that comes sooner after the last one is a second click or keystroke of that one.
const ENDED = "This review has ended, or was started again under a new address. " +
  "Run `ntbench review` if it is not running, and paste the address that it prints below.";

const $ = (id) => document.getElementById(id);

let reviewer = null;
let queues = [];
let items = []; // Every queue's, end to end.
let position = 0; // Past the last item when all are labelled.
let shown = null; // The card on the screen. Keys do nothing while the next one loads.
let labels = new Map();
let undoable = [];
let cards = new Map();
let sending = false;
let pausing = false;
const unsaved = [];

async function ask(address, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, post).catch(() => {
    throw new Error(`The server does not answer. ${ENDED}`);
  });
  if (response.status === 404) throw new Error(ENDED);
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `The server answered ${response.status}.`);
  return answer;
}

function wordsOf({ queue }) {
  return queue.purpose === "target" ? { yes: "Valid", no: "Reject" } : { yes: "Yes", no: "No", preexisting: "Preexisting" };
}

function showFault(message) {
  const lost = unsaved.map(({ id, answer }) => {
    const item = items.find((one) => one.id === id);
    return `${QUEUES[item.queue.purpose]} card ${item.index + 1} (${wordsOf(item)[answer] ?? "Undo"})`;
  });
  const again = lost.length ? ` Not saved yet: ${lost.join(", ")}.` : "";
  $("fault-text").textContent = message ? message + again : "";
  $("fault").hidden = !message;
  if (message) $("done").hidden = true;
  $("retry").hidden = !reviewer;
  $("moved").hidden = !message?.endsWith(ENDED);
}

async function start(name, carried = []) {
  let state;
  try {
    state = await ask(name ? `state?${new URLSearchParams({ reviewer: name })}` : "state");
  } catch (error) {
    showFault(error.message);
    return welcome();
  }
  showFault(null);
  $("title").textContent = state.title;
  if (!state.reviewer) return welcome();
  ({ reviewer, queues } = state);
  sessionStorage.setItem(location.pathname, reviewer);
  items = queues.flatMap((queue) => queue.ids.map((id, index) => ({ id, index, queue })));
  labels = new Map(state.labels.map((label) => [label.id, label]));
  undoable = state.labels.map(({ id }) => ({ id, answer: null, reason: "" }));
  $("who").textContent = reviewer;
  $("rerun").hidden = queues[0].purpose === "target";
  $("welcome").hidden = true;
  $("who").hidden = $("loading").hidden = false;
  carried.filter(({ id }) => items.some((item) => item.id === id)).forEach(put);
  go(nextOpen(0));
}

function welcome() {
  reviewer = shown = null;
  for (const id of ["loading", "card", "done", "keys", "who"]) $(id).hidden = true;
  $("queues").replaceChildren();
  $("saving").textContent = "";
  $("progress").value = 0;
  $("welcome").hidden = false;
  $("name").select();
  $("name").focus();
}

function nextOpen(from) {
  const open = (item) => !labels.has(item.id);
  const later = items.findIndex((item, index) => index >= from && open(item));
  const found = later >= 0 ? later : items.findIndex(open);
  return found >= 0 ? found : items.length;
}

async function go(to) {
  position = to;
  shown = null;
  const item = items[to];
  const wanted = [item, items[to + 1]].filter(Boolean);
  cards = new Map(wanted.map(({ id }) => [id, cards.get(id) ?? ask(`cards/${id}`).catch((error) => error)]));
  drawProgress();
  const card = item && (await cards.get(item.id));
  if (position !== to || !reviewer) return;
  $("loading").hidden = true;
  $("keys").hidden = false;
  $("done").hidden = Boolean(item) || !$("fault").hidden;
  $("card").hidden = !item || card instanceof Error;
  if (card instanceof Error) {
    cards.clear();
    showFault(card.message);
  } else if (item) {
    drawCard(item, card);
    shown = { item, card };
  }
}

const isChange = (piece) => Boolean(MARKS[piece?.[0]]);

// `compared` is the texts that `section` is one of. Unchanged prose is folded, but for where it borders on a change.
function text(tag, section, compared = []) {
  const changedAt = (edge) => compared.some(({ pieces }) => isChange(pieces.at(edge)));
  const pieces = section.pieces.flatMap(([kind, words], place, all) => {
    if (MARKS[kind]) return element(MARKS[kind], "", words);
    if (section.code || !compared.length) return words;
    const end = place < all.length - 1 || changedAt(-1);
    return folded(words, { start: place > 0 || changedAt(0) || !end, end });
  });
  const made = element(tag, section.code ? "text code" : "text", pieces);
  made.tabIndex = -1;
  return made;
}

function panel(section, compared) {
  if (section.place === "folded") return element("details", "", element("summary", "", section.title), text("div", section));
  const mark = { before: "del", after: "ins" }[section.place];
  const legend = mark && section.pieces.some(isChange) && element("small", `key ${mark}`, "only here");
  const note = section.note && element("p", "note", section.note);
  return element("section", `panel ${section.place}`, element("h2", "", section.title, legend), note, text("div", section, compared));
}

function criterion({ text: words, fault }, index, given) {
  if (!fault) return element("li", "", words);
  const button = element("button", "", element("kbd", "", String(index + 1)), `Reject: ${fault}`);
  button.dataset.key = String(index + 1);
  button.setAttribute("aria-pressed", given?.reason === fault);
  return element("li", "", words, button);
}

function showFirstMarks() {
  for (const box of document.querySelectorAll("section .text")) {
    const mark = box.querySelector("ins, del");
    if (!mark) continue;
    const room = Math.max(0, box.clientHeight - mark.offsetHeight);
    if (mark.offsetTop > room) box.scrollTop = mark.offsetTop - room / 2;
  }
}

function drawCard(item, card) {
  const placed = (...places) => card.sections.filter((section) => places.includes(section.place));
  const given = labels.get(item.id);
  const target = item.queue.purpose === "target";
  const words = wordsOf(item);
  $("question").textContent = card.question;
  $("track").textContent = card.track;
  $("place").textContent = `${item.index + 1} of ${item.queue.ids.length}`;
  $("given").hidden = !given;
  $("given").textContent = given ? `Your label: ${words[given.answer]}. ${given.reason}` : "";
  $("lead").replaceChildren(...placed("lead").flatMap((part) => [element("dt", "", part.title), text("dd", part)]));
  $("injected").replaceChildren(...placed("document").map((part) => panel(part, [part])));
  $("sides").replaceChildren(...placed("before", "after").map((part, _, both) => panel(part, both)));
  $("rest").replaceChildren(...placed("below", "folded").map((part) => panel(part)));
  $("criteria-title").textContent = target ? "Valid only if all of these hold" : "How to answer";
  $("criteria").replaceChildren(...card.criteria.map((one, index) => criterion(one, index, given)));
  $("hint").textContent = HINTS[item.queue.purpose];
  $("yes").textContent = words.yes;
  $("no").textContent = words.no;
  $("preexisting").hidden = target;
  for (const button of document.querySelectorAll(".answer")) {
    button.setAttribute("aria-pressed", ANSWERS[button.dataset.key] === given?.answer);
  }
  showFirstMarks();
  scrollTo(0, 0);
}

function drawProgress() {
  const tabs = queues.map((queue) => {
    const done = queue.ids.filter((id) => labels.has(id)).length;
    const tab = element("button", "", `${QUEUES[queue.purpose]} ${done}/${queue.ids.length}`);
    const first = items.findIndex((item) => item.queue === queue);
    tab.setAttribute("aria-current", items[position]?.queue === queue);
    tab.onclick = () => go(done < queue.ids.length ? nextOpen(first) : first);
    return tab;
  });
  $("queues").replaceChildren(...tabs);
  $("progress").value = labels.size / items.length;
  $("undo").disabled = !undoable.length;
  for (const button of document.querySelectorAll(".answer")) button.disabled = position === items.length;
}

function put(label) {
  if (label.answer) labels.set(label.id, label);
  else labels.delete(label.id);
  unsaved.push(label);
  save();
}

async function save() {
  if (sending) return;
  sending = true;
  try {
    while (unsaved.length) {
      $("saving").textContent = "Saving…";
      const batch = unsaved.slice(0, LARGEST_POST);
      await ask("labels", { reviewer, labels: batch });
      unsaved.splice(0, batch.length);
      $("saving").textContent = "Saved";
    }
  } catch (error) {
    $("saving").textContent = `${unsaved.length} not saved`;
    showFault(error.message);
  }
  sending = false;
}

function label(answer, reason = "") {
  if (pausing) return;
  pausing = true;
  setTimeout(() => (pausing = false), UNREAD_MS);
  const { id } = shown.item;
  undoable.push(labels.get(id) ?? { id, answer: null, reason: "" });
  put({ id, answer, reason });
  go(nextOpen(position + 1));
}

function undo() {
  const earlier = undoable.pop();
  if (!earlier) return;
  put(earlier);
  go(items.findIndex((item) => item.id === earlier.id));
}

function unfold() {
  for (const more of document.querySelectorAll("details")) more.open = !more.open;
  for (const button of document.querySelectorAll(".unfold")) button.click();
  showFirstMarks();
}

function press(key) {
  // After a failure no more labels are taken, so that nobody works on while nothing is saved.
  const working = $("fault").hidden;
  const fault = shown?.card.criteria[Number(key) - 1]?.fault;
  const offered = key in ANSWERS && shown && !(key === "p" && shown.item.queue.purpose === "target");
  if (key === "arrowleft" || key === "k") go(Math.max(0, position - 1));
  else if (key === "arrowright" || key === "j") go(position + 1 < items.length ? position + 1 : nextOpen(0));
  else if (key === "m") unfold();
  else if (working && key === "u") undo();
  else if (working && offered) label(ANSWERS[key]);
  else if (working && fault) label("no", fault);
  else return false;
  return true;
}

addEventListener("keydown", (event) => {
  if (!reviewer || event.target === $("address") || event.ctrlKey || event.metaKey || event.altKey) return;
  // A key that is held down would label cards that nobody has read.
  if (event.repeat && !event.key.startsWith("Arrow")) return;
  if (press(event.key.toLowerCase())) event.preventDefault();
});
addEventListener("click", (event) => {
  const button = event.target.closest("[data-key]");
  if (!button) return;
  // Otherwise the space bar, pressed to scroll, would repeat the answer on the next card.
  if (event.detail) button.blur();
  // The second half of a double click would answer the next card, or undo a second label.
  if (event.detail < 2 || button.dataset.key.startsWith("arrow")) press(button.dataset.key);
});
addEventListener("beforeunload", (event) => unsaved.length && event.preventDefault());
$("welcome").onsubmit = (event) => {
  event.preventDefault();
  $("name").blur();
  start($("name").value);
};
$("who").onclick = () => unsaved.length || welcome();
$("retry").onclick = () => {
  showFault(null);
  save();
  go(position);
};
// Each start of the server has its own address and origin, so the unsaved labels travel in the fragment.
$("moved").onsubmit = (event) => {
  event.preventDefault();
  const carried = new URLSearchParams({ reviewer: reviewer ?? "", labels: JSON.stringify(unsaved.splice(0)) });
  location.assign(`${$("address").value}#${carried}`);
};

const arrived = new URLSearchParams(location.hash.slice(1));
history.replaceState(null, "", location.pathname);
start(arrived.get("reviewer") || sessionStorage.getItem(location.pathname), JSON.parse(arrived.get("labels") ?? "[]"));
