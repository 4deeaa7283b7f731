import { $, complain, debounced, fill, list, on, post } from "./app.js";

function start(editor) {
  const { question, form, comment } = editor.elements;
  const { patient, mode, key } = editor.dataset;
  const first = JSON.parse(editor.dataset.start);
  // What the annotator has set. The parser proposes the rest.
  const own = { form: first.form, answer: first.answer };
  let shown = { answer: first.answer ?? [] };
  let isWrong = "wrong" in editor.dataset;
  let isDirty = false;
  let isSaving = false;

  const draft = () => ({ patient, now: first.now, question: question.value, comment: comment.value, ...own });

  function tick() {
    const chosen = new Set(own.answer ?? shown.answer);
    for (const box of document.querySelectorAll("[type=checkbox]")) box.checked = chosen.has(box.value);
  }

  function show(reply) {
    shown = reply;
    $("#check").innerHTML = reply.html;
    if (!own.form && document.activeElement !== form) form.value = reply.form;
    form.classList.toggle("proposed", !own.form);
  }

  function check() {
    later.cancel();
    const isBlank = !question.value.trim();
    $("#hint").hidden = !isBlank;
    return fill($("#check"), isBlank ? Promise.resolve({ html: "", form: "", answer: [] }) : post("/annotate/check", draft()), show);
  }
  const later = debounced(check);

  function change(changes) {
    Object.assign(own, changes);
    isDirty = true;
    isWrong = false;
    $("#outcome").replaceChildren();
    later();
  }

  async function save(flags = {}) {
    if (isSaving) return;
    if (isWrong) return complain($("#outcome"), "Nothing is corrected yet, so this would save the wrong answer.");
    isSaving = true;
    // What is typed during the save would be cleared with the question that was saved.
    for (const input of [question, form, comment]) input.readOnly = true;
    try {
      const sent = { ...draft(), mode, key, ...flags };
      later.cancel();
      const reply = await post("/annotate/save", sent);
      isDirty = false;
      if (reply.next) return await new Promise(() => location.assign(reply.next)); // no second save meanwhile
      $("#outcome").innerHTML = reply.html;
      $("#count").textContent = reply.count;
      $("#of-patient").textContent = reply.of_patient;
      $("#wrong")?.remove();
      question.value = form.value = comment.value = "";
      Object.assign(own, { form: "", answer: null });
      question.focus();
      check();
    } catch (error) {
      const reply = await check();
      complain($("#outcome"), reply && !reply.is_sound && !flags.reject ? "Not saved." : error.message);
    } finally {
      isSaving = false;
      for (const input of [question, form, comment]) input.readOnly = false;
    }
  }

  question.addEventListener("input", () => change({}));
  form.addEventListener("input", () => change({ form: form.value.trim() }));
  form.addEventListener("blur", () => (form.value ||= shown.form ?? ""));
  comment.addEventListener("input", () => (isDirty = true));
  question.addEventListener("keydown", (event) => {
    const { selectionStart: from, selectionEnd: to } = question;
    if (event.key !== "[" || from === to) return;
    event.preventDefault();
    question.setRangeText(`[${question.value.slice(from, to)}]`, from, to, "end");
    change({});
  });
  on("change", "[type=checkbox]", (box) => {
    const others = (own.answer ?? shown.answer).filter((one) => one !== box.value);
    change({ answer: box.checked ? [...others, box.value] : others });
    tick();
  });
  on("keydown", "#editor input, [type=checkbox]", (_, event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) save({ despite_mismatch: event.shiftKey });
  });
  on("submit", "#editor", (_, event) => {
    event.preventDefault();
    save();
  });
  on("click", "#anyway", () => save({ despite_mismatch: true }));
  on("click", "#reject", () => save({ reject: true }));
  on("click", "#take", () => change({ answer: shown.evidence }));
  on("click", "#propose", () => change({ form: "", answer: null }));
  document.addEventListener("filled", tick);
  addEventListener("beforeunload", (event) => isDirty && question.value && event.preventDefault());

  check().then((reply) => {
    const type = reply?.answer[0]?.split("/")[0];
    const types = $("#typed").elements.resource_type;
    if (![...types.options].some((one) => one.value === type && !one.selected)) return;
    types.value = type;
    list($("#typed"));
  });
}

if ($("#editor")) start($("#editor"));
