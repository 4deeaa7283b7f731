import { $, fill, on, request } from "./app.js";

const form = $("#ask");
const asked = [];
let recalled = 0;

function ask(more = {}) {
  const body = new URLSearchParams({ ...Object.fromEntries(new FormData(form)), ...more });
  if (body.get("question") !== asked.at(-1)) asked.push(body.get("question"));
  recalled = asked.length - 1;
  fill($("#answer"), request("/answer", { method: "POST", body }));
  // On a phone, the keyboard would cover the answer.
  if (matchMedia("(pointer: fine)").matches) $("#question").select();
  else $("#question").blur();
}

on("submit", "#ask", (_, event) => {
  event.preventDefault();
  ask();
});
on("click", "[data-question], [data-form]", ({ dataset }) => {
  if (dataset.question) $("#question").value = dataset.question;
  ask({ form: dataset.form ?? "", everything: "everything" in dataset ? "yes" : "" });
  if (!("everything" in dataset)) scrollTo(0, 0);
});
on("keydown", "#question", (input, event) => {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step || !asked[recalled + step]) return;
  event.preventDefault();
  input.value = asked[(recalled += step)];
});

if (form) fill($("#suggestions"), request($("#suggestions").dataset.source));
