import { $, complain, debounced, fill, list, on, post } from "./app.js";
import { onCorrection } from "./roles.js";

const OPEN = { form: "", answer: null, roles: [] };
// Brackets, capitals and a last question mark do not make it another question.
const wordsOf = (text) => text.replace(/[[\]]/g, "").trim().replace(/[\s?.!]+$/, "").toLowerCase();
const ticksIn = (answer) => (Array.isArray(answer) ? answer : []);

function start(editor) {
  const { question, form, comment } = editor.elements;
  const first = JSON.parse(editor.dataset.start);
  let { mode, key } = editor.dataset;
  // What the annotator has set, for the words in `labelled`. The parser proposes the rest.
  const own = { form: first.form, answer: first.answer, roles: first.roles };
  let labelled = wordsOf(question.value);
  let wrong = first.is_wrong ? labelled : null;
  let shown = { answer: first.answer };
  let hasTicked = false;
  let undo = null;
  let isRejecting = false;
  let isDirty = first.is_wrong;
  let isSaving = false;

  const draft = () => ({ ...first, question: question.value, comment: comment.value, is_wrong: wrong === labelled, ...own });
  const answer = () => own.answer ?? shown.answer;

  function draw() {
    const chosen = new Set(ticksIn(answer()));
    for (const box of document.querySelectorAll("[data-tick]")) box.checked = chosen.has(box.value);
    for (const button of editor.querySelectorAll("[data-answer]")) button.ariaPressed = String(button.dataset.answer === answer());
    $("#clear").disabled = !chosen.size;
    form.disabled = answer() === "cannot be answered";
    form.classList.toggle("proposed", !own.form);
    $("#undo").hidden = !undo;
    if (undo) [$("#undo span").textContent, $("#undo button").textContent] = [undo.notice, undo.offer];
  }

  function show(reply) {
    shown = reply;
    $("#check").innerHTML = reply.html;
    $("#check").classList.remove("stale");
    if (!own.form && document.activeElement !== form) form.value = reply.form;
  }

  function check() {
    later.cancel();
    const isBlank = !question.value.trim();
    $("#hint").hidden = !isBlank;
    const sent = JSON.stringify(draft());
    const reply = isBlank ? Promise.resolve({ html: "", form: "", answer: [] }) : post("/annotate/check", draft());
    const isCurrent = () => sent === JSON.stringify({ ...draft(), comment: JSON.parse(sent).comment });
    return fill($("#check"), reply, (value) => isCurrent() && show(value));
  }
  const later = debounced(check);

  // The check that is on the page no longer speaks for what would be saved.
  function change(changes, undoing = null) {
    Object.assign(own, changes);
    if (!Array.isArray(own.answer)) hasTicked = false;
    if ("form" in changes && document.activeElement !== form) form.value = own.form;
    undo = undoing;
    isDirty = true;
    $("#check").classList.add("stale");
    $("#sound")?.remove();
    $("#outcome").replaceChildren();
    draw();
    later();
  }

  function changeQuestion() {
    if (wordsOf(question.value) === labelled) return change({}, undo);
    const earlier = { form: own.form, answer: own.answer };
    const notice = "The question has changed, so its form and answer are proposed anew.";
    const offer = own.form || own.answer ? { notice, offer: "Keep the earlier ones", changes: earlier } : undo?.notice === notice && undo;
    labelled = wordsOf(question.value);
    shown = { answer: [] };
    change(OPEN, labelled && offer);
  }

  // A tick corrects an answer that the annotator did not tick, or that is one record.
  function changeTicks(box) {
    const others = ticksIn(answer()).filter((one) => one !== box.value);
    const replaces = box.checked && others.length && (!hasTicked || shown.is_single);
    const ticks = box.checked ? [...others, box.value] : others;
    const notice = `This replaced ${others.length === 1 ? "another tick" : `${others.length} other ticks`}.`;
    change({ answer: replaces ? [box.value] : ticks }, replaces && { notice, offer: "Keep both", changes: { answer: ticks } });
    hasTicked = true;
  }

  function reject(isOn) {
    isRejecting = isOn;
    editor.classList.toggle("rejecting", isOn);
    $("#reject").ariaPressed = String(isOn);
    comment.placeholder = isOn ? "Why should it go?" : "";
    comment.focus();
  }

  function begin(reply) {
    $("#outcome").innerHTML = reply.html;
    $("#count").textContent = reply.count;
    $("#of-patient").textContent = reply.of_patient;
    $("#wrong")?.remove();
    question.value = form.value = comment.value = labelled = "";
    Object.assign(own, OPEN);
    [wrong, undo, hasTicked] = [null, null, false];
    question.focus();
    check();
  }

  // What was typed stays. The other's change has now been seen, so the next save may go over it.
  function showConflict(reply) {
    $("#outcome").innerHTML = reply.html;
    [key, mode] = reply.key ? [reply.key, mode] : [key, mode === "edit" ? "new" : mode];
  }

  async function save(flags = {}) {
    if (isSaving) return;
    isSaving = true;
    // What is typed during the save would be cleared with the question that was saved.
    for (const input of [question, form, comment]) input.readOnly = true;
    try {
      later.cancel();
      const reply = await post("/annotate/save", { ...draft(), mode, key, reject: isRejecting, ...flags });
      isDirty = false;
      const next = reply.next ?? (editor.dataset.mode === "new" ? null : "/questions");
      if (next) return await new Promise(() => location.assign(next)); // no second save meanwhile
      begin(reply);
    } catch (error) {
      const reply = await check();
      if (error.cause?.html) return showConflict(error.cause);
      complain($("#outcome"), reply && !reply.is_sound && !isRejecting ? "Not saved." : error.message);
    } finally {
      isSaving = false;
      for (const input of [question, form, comment]) input.readOnly = false;
    }
  }

  question.addEventListener("input", changeQuestion);
  form.addEventListener("input", () => change({ form: form.value.trim() }));
  form.addEventListener("blur", () => (form.value ||= $("#check.stale") ? "" : (shown.form ?? "")));
  comment.addEventListener("input", () => (isDirty = true));
  question.addEventListener("keydown", (event) => {
    const { selectionStart: from, selectionEnd: to } = question;
    if (event.key !== "[" || from === to) return;
    event.preventDefault();
    question.setRangeText(`[${question.value.slice(from, to)}]`, from, to, "end");
    changeQuestion();
  });
  on("change", "[data-tick]", changeTicks);
  on("keydown", "#editor input, [data-tick]", (_, event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) save({ despite_mismatch: event.shiftKey });
  });
  // The second click of a double click would land on the next question, or on what a closed menu hid.
  const dropSecondClick = (event) => {
    if (event.detail < 2 || !event.target.closest("button, [data-tick]") || event.target.closest(".listing button")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", dropSecondClick, { capture: true });
  on("submit", "#editor", (_, event) => {
    event.preventDefault();
    save();
  });
  on("click", "#anyway", () => save({ despite_mismatch: true }));
  on("click", "#reject", () => reject(!isRejecting));
  on("click", "#take", () => change({ form: own.form || shown.form, answer: shown.result }));
  on("click", "#clear", () => change({ answer: [] }));
  on("click", "[data-answer]", ({ dataset }) => {
    change({ answer: dataset.answer === own.answer ? [] : dataset.answer });
    comment.focus(); // so that Enter saves, and does not press this again
  });
  on("click", "#propose", () => change(OPEN));
  on("click", "#undo button", () => change(undo.changes));
  onCorrection((roles) => {
    change({ roles, form: "", answer: hasTicked ? own.answer : null });
    comment.focus();
  });
  document.addEventListener("filled", draw);
  addEventListener("renamed", (event) => isDirty && question.value && event.preventDefault());
  addEventListener("beforeunload", (event) => isDirty && question.value && event.preventDefault());

  check().then((reply) => {
    const type = ticksIn(reply?.answer)[0]?.split("/")[0];
    const types = $("#typed").elements.resource_type;
    if (![...types.options].some((one) => one.value === type && !one.selected)) return;
    types.value = type;
    list($("#typed"));
  });
}

if ($("#editor")) start($("#editor"));
