// What all pages share. HTML comes only from the server's templates, which escape chart text.

export const $ = (selector, within = document) => within.querySelector(selector);

export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

const bodyOf = (response) => (response.headers.get("content-type").includes("json") ? response.json() : response.text());

export async function request(url, options = {}, read = bodyOf) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer. Is qa serve still running?");
  });
  if (response.ok) return read(response);
  const body = await bodyOf(response);
  throw new Error(body.text ?? body, { cause: body });
}

export const post = (url, value) =>
  request(url, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) });

export function complain(element, text) {
  element.replaceChildren(Object.assign(document.createElement("p"), { className: "notice bad", role: "alert", textContent: text }));
}

// Shows the reply to the last request made, whichever comes back last.
const awaited = new WeakMap();
export async function fill(element, reply, show = (html) => (element.innerHTML = html)) {
  awaited.set(element, reply);
  element.ariaBusy = "true";
  const [{ value, reason }] = await Promise.allSettled([reply]);
  if (awaited.get(element) !== reply) return;
  element.ariaBusy = "false";
  if (reason) return complain(element, reason.message);
  show(value);
  element.dispatchEvent(new Event("filled", { bubbles: true }));
  return value;
}

export function debounced(action, delay = 150) {
  let timer;
  const later = (...given) => {
    later.cancel();
    timer = setTimeout(action, delay, ...given);
  };
  later.cancel = () => clearTimeout(timer);
  return later;
}

export function list(form, number = 1) {
  const query = new URLSearchParams([...new FormData(form), ["number", number]]);
  return fill($(".rows", form), request(`${form.getAttribute("action")}?${query}`));
}

// The buttons are drawn anew, and the keyboard should not lose its place.
async function listAndFocus(button, number) {
  const { form, textContent } = button;
  await list(form, number);
  [...form.querySelectorAll("button")].find((one) => one.textContent === textContent)?.focus();
}

for (const form of document.querySelectorAll(".listing")) {
  const later = debounced(() => list(form));
  form.addEventListener("input", (event) => event.target.name && later());
  form.addEventListener("submit", (event) => event.preventDefault());
  list(form);
}
on("click", ".listing [data-number]", (button) => listAndFocus(button, button.dataset.number));
on("click", "[data-sort]", (button) => {
  const { sort, ascending } = button.form.elements;
  ascending.value = sort.value !== button.dataset.sort || ascending.value === "false";
  sort.value = button.dataset.sort;
  listAndFocus(button, 1);
});

on("click", "[data-resource], tr.opens", (target) => {
  const button = $("[data-resource]", target) ?? target;
  const text = $("#resource pre");
  $("#resource-name").textContent = button.title;
  text.replaceChildren();
  $("#resource").showModal();
  fill(text, request(button.dataset.resource), (resource) => (text.textContent = JSON.stringify(resource, null, 2)));
});
on("click", "dialog", (dialog, event) => event.target === dialog && dialog.close());

on("submit", ".leave", () => sessionStorage.clear());

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]")) return;
  if (event.target.matches("input:not([type=checkbox]), select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const main = event.key === "/" && $("[data-main]");
  const keyed = [...document.querySelectorAll("[data-hotkey]")].find((one) => one.dataset.hotkey === event.key.toLowerCase());
  if (main || keyed) event.preventDefault();
  if (main) main.select();
  else if (keyed?.matches("input")) keyed.select();
  else if (keyed && !event.repeat) keyed.click();
});
