// One item at a time: each request brings the next. Keys pressed meanwhile wait their turn; a double click is one click.
import { $, complain, on } from "./app.js";

const DOUBLE_CLICK = 500; // ms
const TO_SEE = 250; // ms between an item's appearing and a click that can be about it
const isTextBox = (element) => element.matches("input:not([type=checkbox]), select");

let waiting = 0;
let last = Promise.resolve();
const keys = [];

// Runs after the work that was asked for before. Keys typed ahead of a failure were meant for something else.
export function inTurn(work) {
  waiting += 1;
  last = last
    .then(work)
    .catch((error) => {
      keys.length = 0;
      complain($("#outcome"), error.message);
    })
    .then(() => {
      waiting -= 1;
      while (!waiting && keys.length) press(keys.shift());
    });
}

// A text box keeps the focus, or the rest of what is being typed would be taken for decisions.
export function show(html) {
  const box = $("#desk input:focus");
  $("#desk").innerHTML = html;
  if (box?.id) $(`#${box.id}`)?.focus();
  if (box && document.activeElement.id !== box.id) keys.length = 0;
}

function press(key) {
  const target = document.activeElement;
  if (!target.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true }))) return;
  if (!target.matches("input:is([type=search], :not([type]))")) return ["Enter", " "].includes(key) && target.click();
  const { selectionStart: start, selectionEnd: end } = target;
  if (key === "Backspace") target.setRangeText("", start === end ? Math.max(0, start - 1) : start, end, "end");
  else if ([...key].length === 1) target.setRangeText(key, start, end, "end");
  else return;
  target.dispatchEvent(new Event("input", { bubbles: true }));
}

addEventListener(
  "keydown",
  (event) => {
    const { key, target } = event;
    const isOwn = $("#item") && !$("dialog[open]") && !(isTextBox(target) && !target.closest("#desk"));
    if (!event.isTrusted || !isOwn || event.ctrlKey || event.metaKey || event.altKey) return;
    const isKept = [...key].length === 1 || ["Enter", "Escape", "Backspace", "ArrowLeft", "ArrowRight"].includes(key);
    if (!(waiting && isKept) && !(event.repeat && key === "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat) keys.push(key);
  },
  { capture: true },
);

let clicks = 0;
function settle() {
  const [own, clicked] = [++clicks, performance.now()];
  document.body.classList.add("settling");
  last.then(() => {
    const pause = Math.max(TO_SEE, clicked + DOUBLE_CLICK - performance.now());
    setTimeout(() => own === clicks && document.body.classList.remove("settling"), pause);
  });
}

// `event.detail` counts the clicks in a row, and is 0 for a key.
export function onDecision(decide) {
  on("click", "[data-decides]", (button, event) => {
    if (event.detail > 1 || (waiting && button.closest("#desk"))) return;
    inTurn(() => decide(button));
    if (event.detail) settle();
  });
}

export function onMove(move) {
  on("click", "[data-at]", (button, event) => {
    inTurn(() => move(button.dataset.at));
    if (event.detail && button.closest("#desk")) settle();
    if ($("#desk").getBoundingClientRect().top < 0) scrollTo(0, 0);
  });
}
