// The patient search and "As of". Only a click or Enter on a match opens a chart.
import { $, debounced, fill, on, request } from "./app.js";

const [bar, find, matches, now] = ["#picker", "#find", "#matches", "#now"].map((one) => $(one));
const options = () => [...matches.querySelectorAll("[role=option]")];
let listed = null; // the text that the list is of
let asking;

function mark(option) {
  for (const one of options()) one.ariaSelected = one === option;
  find.setAttribute("aria-activedescendant", option?.id ?? "");
  option?.scrollIntoView({ block: "nearest" });
}

function show(isShown) {
  matches.hidden = !isShown;
  find.ariaExpanded = isShown;
}

function search() {
  const typed = find.value;
  later.cancel();
  asking?.abort();
  asking = new AbortController();
  show(true);
  const body = new URLSearchParams({ typed, to: bar.dataset.to });
  return fill(matches, request("/patients", { method: "POST", body, signal: asking.signal }), (html) => {
    matches.innerHTML = html;
    listed = typed;
    mark($("[data-meant]", matches) ?? (typed.trim() && options().length === 1 ? options()[0] : null));
  });
}
const later = debounced(search);

// Before its matches have been seen, a text opens only the one patient whom it names in full.
async function enter() {
  const typed = find.value;
  if (listed === typed) return $("[aria-selected=true]", matches)?.click();
  await search();
  if (listed === typed && find.value === typed) $("[data-meant]", matches)?.click();
}

function close() {
  if (bar.matches(".choosing")) return;
  later.cancel();
  find.value = "";
  listed = null;
  matches.replaceChildren();
  show(false);
}

on("focusin", "#find", () => listed === find.value || search());
on("focusout", "#find", () => document.hasFocus() && close());
on("input", "#find", () => {
  listed = null;
  mark(null);
  later();
});
on("keydown", "#find", (_, event) => {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (event.key === "Enter" && !event.isComposing) enter();
  if (!step || listed === null) return;
  event.preventDefault();
  const all = options();
  mark(all[Math.min(Math.max(all.findIndex((one) => one.ariaSelected === "true") + step, 0), all.length - 1)]);
});
on("mousedown", "#matches", (_, event) => event.preventDefault()); // the list would close under the click

const withTime = (address) => {
  const url = new URL(address);
  url.hash = "";
  if (now.value.trim()) url.searchParams.set("now", now.value.trim());
  else url.searchParams.delete("now");
  return url;
};
on("click", "[role=option]", (option) => (option.href = withTime(option.href)));

// A page that can take the new time as it stands cancels "asof". Any other is loaded again.
on("change", "#now", () => {
  const url = withTime(location.href);
  if (bar.dataset.patient) url.searchParams.set("patient", bar.dataset.patient);
  if (now.dispatchEvent(new Event("asof", { bubbles: true, cancelable: true }))) {
    now.value = now.defaultValue; // should the reader stay, the bar must still give the time in use
    return location.assign(url);
  }
  history.replaceState(null, "", url);
  $("#cleared").hidden = true;
  for (const link of document.querySelectorAll("nav a[href*='patient=']")) link.href = withTime(link.href);
});
on("keydown", "#now", (_, event) => event.key === "Enter" && ($("[data-main]") ?? find).focus());

addEventListener("pageshow", () => find && (bar.matches(".choosing") ? listed ?? search() : close()));
