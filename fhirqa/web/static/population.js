import { $, complain, fill, on } from "./app.js";
import { posted, startThread } from "./thread.js";

// The page and the columns are kept only once the table has been made with them.
async function showPatients(article, changes = {}) {
  const { question, now, follows, columns, number } = { ...article.turn, ...changes };
  const [people, trouble] = [$(".people", article), $(".trouble", article)];
  const reply = posted("/population/patients", { question, now, follows, columns, number });
  trouble.replaceChildren();
  people.ariaBusy = "true";
  const isShown = await fill(trouble, reply, (html) => (people.innerHTML = html));
  people.ariaBusy = "false";
  if (isShown) Object.assign(article.turn, changes);
  save();
  return isShown;
}

on("unfolded", ".turn", (article) => $(".people:empty", article) && showPatients(article));
on("click", ".people [data-number]", (button) => showPatients(button.closest(".turn"), { number: button.dataset.number }));
on("click", "[data-remove]", (button) => {
  const article = button.closest(".turn");
  showPatients(article, { columns: article.turn.columns.filter((one) => one !== button.dataset.remove) });
});
on("submit", ".cohort form", async (form, event) => {
  event.preventDefault();
  const [article, { column }] = [form.closest(".turn"), form.elements];
  const columns = [...new Set([...(article.turn.columns ?? []), column.value.trim()])];
  column.readOnly = true;
  if (await showPatients(article, { columns })) column.value = "";
  column.readOnly = false;
});
on("click", "[data-download]", async (button) => {
  const article = button.closest(".turn");
  const [{ question, now, follows, columns }, format] = [article.turn, button.dataset.download];
  button.disabled = true;
  try {
    const file = await posted("/population/download", { question, now, follows, columns, format }, (reply) => reply.blob());
    const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `patients.${format}` });
    link.click();
    URL.revokeObjectURL(link.href);
  } catch (error) {
    complain($(".trouble", article), error.message);
  }
  button.disabled = false;
});

const save = startThread("/population/answer");
