// Asks for the name that work is saved under.
import { $, on } from "./app.js";

const dialog = $("#name");

on("click", "#author", () => {
  dialog.showModal();
  $("input", dialog).select();
});
on("click", "#just-look", () => dialog.close());
on("submit", "#name form", (form) => {
  const name = form.elements.author.value.trim();
  document.cookie = `fhirqa_author=${encodeURIComponent(name)}; path=/; max-age=31536000; samesite=strict`;
  $("#author").textContent = name;
  // What a page lists depends on who looks. A page that holds unsaved work cancels this.
  if (dispatchEvent(new Event("renamed", { cancelable: true }))) location.replace(location.pathname + location.search);
});
if ("missing" in dialog.dataset) dialog.showModal();
