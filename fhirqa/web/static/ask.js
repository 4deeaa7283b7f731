import { $, fill, on, request } from "./app.js";
import { startThread } from "./thread.js";

const { patient } = $("#picker").dataset;

async function showChart() {
  const query = new URLSearchParams({ patient, now: $("#now").value.trim() });
  const isShown = await fill($("#summary"), request(`/summary?${query}`));
  if (isShown && !query.get("now")) $("#now").placeholder = $("#summary-day").textContent;
  // They would fail as the summary did.
  fill($("#suggestions"), isShown ? request(`/suggestions?${query}`) : "");
}

// A summary names its evidence, which here can be opened.
on("filled", "main", (_, { target }) => {
  for (const code of target.querySelectorAll("code[data-reference]")) {
    const { reference } = code.dataset;
    const button = Object.assign(document.createElement("button"), { className: "link", title: reference, textContent: reference.split("/")[0] });
    button.dataset.resource = `/api/resource?${new URLSearchParams({ patient, reference })}`;
    code.replaceWith(button);
  }
});

on("click", "[data-whole]", (button) => (button.ariaExpanded = button.closest("figure").classList.toggle("whole")));

if ($("#ask")) {
  startThread("/answer", { patient });
  on("asof", "#now", showChart);
  showChart();
}
