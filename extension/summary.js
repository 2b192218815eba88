// The value and the gradient.

import { chart } from "./charts.js";
import { html } from "./dom.js";

export function drawResult(call, result) {
  const entry = (name, data) => html("div", { class: "xp-entry" }, html("span", { class: "xp-key" }, `${name} =`), chart(data));
  if (!result) return html("div", { class: "xp-result" }, html("span", { class: "xp-key" }, call), html("span", { class: "xp-faint" }, "compiled for floats, and not run"));
  return html("div", { class: "xp-result" }, entry(call, result.value), result.gradients.map(([name, data]) => entry(name, data)));
}

export function drawTrouble(result, find) {
  if (!result?.trouble) return null;
  const link = find && html("button", { type: "button", onclick: find }, "Find where it came from");
  return html("div", { class: "xp-trouble", role: "alert" }, result.trouble, link);
}
