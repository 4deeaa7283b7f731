// Correcting a word's role: a click on the word opens the menu beside it.
import { $, on } from "./app.js";

const wordsShown = () =>
  [...document.querySelectorAll(".word")].map(({ dataset }) => ({
    start: Number(dataset.start),
    end: Number(dataset.end),
    role: dataset.own,
    isCorrected: "corrected" in dataset,
  }));

// A word joins its neighbours of the same role, so that a name or a time can grow word by word.
function corrected(words, at, role) {
  Object.assign(words[at], { role, isCorrected: Boolean(role) });
  for (const step of role && role !== "none" ? [-1, 1] : []) {
    for (let next = at + step; words[next]?.role === role; next += step) words[next].isCorrected = true;
  }
  const spans = [];
  words.forEach((word, place) => {
    const before = words[place - 1];
    if (word.isCorrected && before?.isCorrected && before.role === word.role) spans.at(-1).end = word.end;
    else if (word.isCorrected) spans.push({ start: word.start, end: word.end, role: word.role });
  });
  return spans;
}

export function onCorrection(correct) {
  const menu = $("#roles");
  const search = $("input", menu);
  let words, at;

  function narrow() {
    const typed = search.value.trim().toLowerCase();
    for (const one of menu.querySelectorAll(".chips button")) one.hidden = !`${one.textContent} ${one.value}`.includes(typed);
    for (const group of menu.querySelectorAll(".chips")) group.hidden = !$("button:not([hidden])", group);
  }

  on("click", ".word", (word) => {
    if ($("#check").classList.contains("stale")) return;
    [words, at] = [wordsShown(), [...document.querySelectorAll(".word")].indexOf(word)];
    $("q", menu).textContent = $("span", word).textContent;
    for (const one of menu.querySelectorAll(".chips button")) one.ariaPressed = String(one.value === word.dataset.own);
    $("#uncorrect").hidden = !words[at].isCorrected;
    search.value = "";
    narrow();
    menu.showModal();
  });
  search.addEventListener("input", narrow);
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    const shown = [...menu.querySelectorAll(".chips button:not([hidden])")];
    const typed = search.value.trim().toLowerCase();
    if (typed) (shown.find((one) => [one.textContent, one.value].includes(typed)) ?? shown[0])?.click();
  });
  on("click", "#roles button[value]", (button) => {
    menu.close();
    correct(corrected(words, at, button.value));
  });
}
