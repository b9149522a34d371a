// What the report and the review page share. Text enters either page only as text nodes, through `element`.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

const CONTEXT = 90;

// Unchanged text, folded but for its ends. `start` and `end` say which of them border on a change.
function folded(text, { start = true, end = true } = {}) {
  // At a space if one is near, and never between the two halves of a character.
  const cut = (at) => at + Math.max(0, text.slice(at, at + 15).search(/\s/), /[\udc00-\udfff]/.test(text[at] ?? "") ? 1 : 0);
  const [from, to] = [start ? cut(CONTEXT) : 0, end ? cut(text.length - CONTEXT) : text.length];
  if (to - from < 2 * CONTEXT) return [text];
  const hidden = element("span", "", text.slice(from, to));
  const button = element("button", "unfold");
  hidden.hidden = true;
  button.setAttribute("aria-label", `Show ${(to - from).toLocaleString("en")} more characters`);
  button.addEventListener("click", () => {
    hidden.hidden = false;
    button.parentElement.focus({ preventScroll: true });
    button.remove();
  });
  return [text.slice(0, from), button, hidden, text.slice(to)];
}
