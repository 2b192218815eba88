// The value, the gradient, and what was compiled for them.

import { chart } from "./charts.js";
import { html } from "./dom.js";

export function drawResult(call, result) {
  const entry = (name, data) => html("div", { class: "xp-entry" }, html("span", { class: "xp-key" }, `${name} =`), chart(data));
  if (!result) return html("div", { class: "xp-result" }, html("span", { class: "xp-key" }, call), html("span", { class: "xp-faint" }, "compiled for floats, and not run"));
  return html("div", { class: "xp-result" }, entry(call, result.value), result.gradients.map(([name, data]) => entry(name, data)));
}

export function drawCompileReport(report) {
  if (!report) return null;
  const { compiled, reused, seconds } = report;
  const names = compiled.length > 2 ? `${compiled.length} functions` : compiled.join(", ");
  const parts = [names && `compiled ${names}`, reused.length && `reused ${reused.length}`, `${seconds.toFixed(2)} s`];
  return html("span", { class: "xp-report", title: compiled.join(", ") }, parts.filter(Boolean).join(" · "));
}

export function drawTrouble(result, find) {
  if (!result?.trouble) return null;
  const link = find && html("button", { type: "button", onclick: find }, "Find where it came from");
  return html("div", { class: "xp-trouble", role: "alert" }, result.trouble, link);
}
