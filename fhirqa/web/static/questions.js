import { $, complain, list, on, post } from "./app.js";

on("click", "[data-deletes]", async (button) => {
  if (!confirm(`Delete "${button.dataset.question}" for good?`)) return;
  try {
    await post("/questions/delete", { key: button.dataset.deletes });
    location.reload();
  } catch (error) {
    complain($("#outcome"), `Not deleted. ${error.message}`);
    list($("#corpus"));
  }
});
