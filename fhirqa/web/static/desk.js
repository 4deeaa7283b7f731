// One item at a time: a button's request brings the next.
import { $, complain, debounced, fill, list, on, request } from "./app.js";

const desk = $("#desk");
let isWaiting = false;

async function go(query, options) {
  // A key pressed now would be about an item that is already decided.
  if (isWaiting) return;
  isWaiting = true;
  try {
    desk.innerHTML = await request(`${desk.dataset.source}${query}`, options);
    $("#outcome").replaceChildren();
    if (options && $("#sheet")) list($("#sheet"), $("#sheet [data-page]")?.dataset.page);
    mark();
  } catch (error) {
    complain($("#outcome"), error.message);
  } finally {
    isWaiting = false;
  }
}

function mark() {
  const at = $("[name=at]", desk)?.value;
  for (const button of document.querySelectorAll("#sheet [data-at]")) {
    button.closest("tr").classList.toggle("chosen", button.dataset.at === at);
  }
}

const search = debounced((text) => fill($("#found"), request(`/mappings/search?${new URLSearchParams({ text })}`)));

on("submit", "#desk form", (form, event) => {
  event.preventDefault();
  go("", { method: "POST", body: new URLSearchParams(new FormData(form, event.submitter)) });
});
on("click", "[data-at]", (button) => {
  go(`?at=${button.dataset.at}`);
  if (desk.getBoundingClientRect().top < 0) scrollTo(0, 0);
});
on("input", "#loinc", (input) => search(input.value));
// Enter would press the form's first button, which approves.
on("keydown", "#desk input", (input, event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  if (input.id === "loinc") $("#found button")?.focus();
  else $("#note").click();
});
document.addEventListener("filled", mark);
if (desk) go("");
