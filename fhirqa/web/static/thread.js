// A thread of questions, the newest first. The tab keeps only the questions, and they are asked again on coming back.
import { $, fill, on, request } from "./app.js";

const TURNS_KEPT = 30;

export const posted = (url, values, read) => {
  const pairs = Object.entries(values).flatMap(([key, value]) => [value ?? []].flat().map((one) => [key, one]));
  return request(url, { method: "POST", body: new URLSearchParams(pairs) }, read);
};

// `fixed` goes with every question. An article's `turn` is what was asked, and it gets "unfolded" when its details show.
export function startThread(url, fixed = {}) {
  const [thread, box] = [$("#thread"), $("#question")];
  const key = `thread ${url} ${fixed.patient ?? ""}`;
  const turns = JSON.parse(sessionStorage.getItem(key)) ?? [];
  let [pending, recalled] = [Promise.resolve(), -1];

  function save() {
    for (const old of [...thread.children].slice(TURNS_KEPT)) old.remove();
    const kept = [...thread.children].map((one) => one.turn).filter((one) => one.context);
    sessionStorage.setItem(key, JSON.stringify(kept));
    $("#forget").hidden = !thread.children.length;
  }

  function unfold(article, isOpen = true) {
    article.classList.toggle("open", isOpen);
    $("[data-unfold]", article)?.setAttribute("aria-expanded", isOpen);
    if (isOpen) article.dispatchEvent(new Event("unfolded", { bubbles: true }));
  }

  function articleFor(turn) {
    const article = Object.assign(document.createElement("article"), { className: "card turn", turn, ariaBusy: "true" });
    const asked = Object.assign(document.createElement("p"), { className: "asked", textContent: turn.question });
    article.append(asked, document.createElement("div"));
    return article;
  }

  async function answer(article) {
    const { question, form, now, follows, everything } = article.turn;
    await fill(article.lastElementChild, posted(url, { ...fixed, question, form, now, follows, everything }));
    const verdict = $(".verdict", article);
    if (verdict) article.turn.context = JSON.parse(verdict.dataset.context);
    article.ariaBusy = "false";
    unfold(article, article.matches(".open"));
    save();
  }

  function ask(turn) {
    const article = articleFor({ now: $("#now").value.trim(), ...turn });
    const earlier = [...thread.children];
    for (const one of earlier) unfold(one, false);
    article.classList.add("open");
    thread.prepend(article);
    // It may follow the one before, so it waits for that.
    pending = pending.then(() => {
      article.turn.follows ??= earlier.find((one) => one.turn.context)?.turn.context ?? [];
      return answer(article);
    });
    recalled = -1;
    scrollTo(0, 0);
    // On a phone, the keyboard would cover the answer.
    if (matchMedia("(pointer: fine)").matches) box.select();
    else box.blur();
  }

  on("submit", "#ask", (_, event) => {
    event.preventDefault();
    ask({ question: box.value.trim() });
    box.value = "";
  });
  on("click", "[data-question]", (button) => {
    const { question, form, instead } = button.dataset;
    ask({ question, form, follows: instead === undefined ? undefined : button.closest(".turn").turn.follows });
  });
  on("click", "[data-unfold]", (button) => unfold(button.closest(".turn"), button.ariaExpanded !== "true"));
  on("click", "[data-everything]", (button) => {
    button.closest(".turn").turn.everything = true;
    answer(button.closest(".turn"));
  });
  on("click", "#forget", () => {
    thread.replaceChildren();
    save();
    box.focus();
  });
  on("keydown", "#question", (_, event) => {
    const step = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!step || recalled + step < -1 || recalled + step >= thread.children.length) return;
    event.preventDefault();
    box.value = thread.children[(recalled += step)]?.turn.question ?? "";
  });
  on("asof", "#now", (_, event) => event.preventDefault());

  const restored = turns.map(articleFor);
  thread.append(...restored);
  restored[0]?.classList.add("open");
  restored.reduce((before, article) => before.then(() => answer(article)), Promise.resolve());
  save();
  return save;
}
