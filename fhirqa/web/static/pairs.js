import { $, post, request } from "./app.js";
import { inTurn, onDecision, onMove, show } from "./desk.js";

function draw(html) {
  show(html);
  $("#outcome").replaceChildren();
}

const load = async (at) => draw(await request(`/pairs/desk${at ? `?at=${at}` : ""}`));

onDecision(async (button) => {
  const { place, key, label } = $("#item").dataset;
  try {
    draw(await post("/pairs/desk", { at: place, key, seen: label, similar: button.dataset.decides }));
  } catch (error) {
    await load(place).catch(() => {}); // it shows the other labeller's answer
    throw error;
  }
});
onMove(load);
inTurn(load);
