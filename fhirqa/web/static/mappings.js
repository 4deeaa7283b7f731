import { $, debounced, fill, list, on, post, request } from "./app.js";
import { inTurn, onDecision, onMove, show } from "./desk.js";

const sheet = $("#sheet");
const selected = new Map(); // each row's place, and its key when it was ticked
const undoable = JSON.parse(sessionStorage.undoable ?? "[]");
const item = () => $("#item")?.dataset ?? {};
let view = typedView();

function typedView() {
  const fields = [...new FormData(sheet)].filter(([name, value]) => value && name !== "threshold");
  return new URLSearchParams(fields.filter(([name]) => name !== "ascending" || sheet.elements.sort.value)).toString();
}

const withPlace = (at) => [view, at && `at=${at}`].filter(Boolean).join("&");

// The desk

function draw(html) {
  show(html);
  const done = $("#done", $("#desk"));
  $("#outcome").replaceChildren(...(done ? [done] : []));
  if (done?.dataset.token) undoable.push(done.dataset.token);
  keepUndoable();
  history.replaceState(null, "", `?${withPlace(item().place)}`);
  const page = $("#listed")?.dataset.page;
  if (done || (item().page && item().page !== page)) list(sheet, item().page || page);
  mark();
}

function keepUndoable() {
  sessionStorage.undoable = JSON.stringify(undoable.slice(-100));
  $("#undo").disabled = !undoable.length;
}

const load = async (at) => draw(await request(`/mappings/desk?${withPlace(at)}`));

function typedComment() {
  const box = $("#comment");
  return box && box.value !== box.defaultValue ? box.value : null;
}

const decision = (action, code = "") => ({ at: item().place, key: item().key, action, code, comment: typedComment() });

async function decide(action, code) {
  const sent = decision(action, code);
  try {
    const html = await post(`/mappings/desk?${view}`, sent);
    if (action !== "comment") selected.delete(sent.at);
    draw(html);
  } catch (error) {
    throw await withRowAsItIs(error, sent);
  }
}

// After a refusal the desk shows what the sheet now holds, and what was typed stays.
async function withRowAsItIs(error, { at, comment }) {
  const term = item().term;
  await load(at).catch(() => {});
  list(sheet, $("#listed")?.dataset.page);
  if (comment === null) return error;
  if (item().term !== term) return new Error(`${error.message} Your comment was: ${comment}`);
  $("#comment").value = comment;
  return error;
}

const saveComment = async () => typedComment() !== null && decide("comment");

async function move(at) {
  await saveComment();
  await load(at);
}

async function send(path, body) {
  await saveComment();
  draw(await post(`/mappings/${path}?${view}`, body()));
}

const ON_MANY = {
  async selection() {
    await send("selection", () => [...selected].map(([at, key]) => ({ at, key })));
    selected.clear();
    mark();
  },
  threshold: () => send("threshold", () => ({ score: sheet.elements.threshold.valueAsNumber })),
  undo: () => undoable.length && send("undo", () => ({ token: undoable.pop() })).finally(keepUndoable),
};

onDecision(({ dataset, value }) => (ON_MANY[dataset.decides] ?? decide)(dataset.decides, value));
onMove(move);
on("keydown", "#comment", (box, event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  box.blur();
  inTurn(saveComment);
});
addEventListener("pagehide", () => {
  if (typedComment() === null) return;
  const [headers, body] = [{ "Content-Type": "application/json" }, JSON.stringify(decision("comment"))];
  fetch("/mappings/desk", { method: "POST", headers, body, keepalive: true });
});

// Searching LOINC. The results on the page are always those of the text in the box.

const search = (box, found) => fill(found, request(`/mappings/search?${new URLSearchParams({ text: box.value })}`));
const searchSoon = debounced(search);

on("input", "#loinc", (box) => {
  $("#found").replaceWith(Object.assign(document.createElement("div"), { id: "found" }));
  searchSoon(box, $("#found"));
});
on("keydown", "#loinc", (box, event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  searchSoon.cancel();
  inTurn(async () => {
    if (!$("#found button")) await search(box, $("#found"));
    $("#found button")?.focus();
  });
});

// The list

const boxes = () => [...sheet.querySelectorAll("td [type=checkbox]:enabled")];

function mark() {
  for (const button of sheet.querySelectorAll("[data-at]")) {
    button.closest("tr").classList.toggle("chosen", button.dataset.at === item().place);
  }
  if (selected.has(item().place)) selected.set(item().place, item().key);
  for (const box of boxes()) box.checked = selected.has(box.value);
  if ($("#every")) $("#every").checked = boxes().length > 0 && boxes().every((box) => box.checked);
  $("#selection span").textContent = selected.size;
  $("#selection").disabled = !selected.size;
}

on("change", "#sheet [type=checkbox]", (changed) => {
  for (const box of changed.id === "every" ? boxes() : [changed]) {
    if (changed.checked) selected.set(box.value, box.dataset.key);
    else selected.delete(box.value);
  }
  mark();
});

// At once, so that no key or click acts on the list that was there before.
function followFilter() {
  if (typedView() === view) return;
  view = typedView();
  selected.clear();
  const own = view;
  inTurn(() => own === view && move());
}
sheet.addEventListener("input", followFilter);
on("click", "[data-sort]", followFilter);

sheet.addEventListener("filled", () => {
  $("#coverage").replaceChildren($("#tally", sheet));
  $("#reaching span").textContent = $("#listed").dataset.reaching;
  $("#reaching").disabled = $("#listed").dataset.reaching === "0";
  mark();
});

on("click", "[data-exports]", () =>
  inTurn(async () => {
    await saveComment();
    $("#export").showModal();
    fill($("#export .stack"), request("/mappings/export"));
  }),
);

inTurn(() => load(new URLSearchParams(location.search).get("at")));
