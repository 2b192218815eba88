// What changed in one stage since the previous version, function by function.

import { count, html, put } from "./dom.js";

const KINDS = { "+": "xp-added", "-": "xp-removed", " ": "" };
const SIGNS = { "+": "+", "-": "−", " ": " " };
const MOST_ROWS_OPEN = 400;

function drawRow({ sign, parts, comment }) {
  const code = parts.map(([text, differs]) => (differs ? html(sign === "+" ? "ins" : "del", null, text) : text));
  return html(
    "div",
    { class: `xp-row ${KINDS[sign]}` },
    html("span", { class: "xp-sign-of-change" }, SIGNS[sign]),
    html("span", { class: "xp-code" }, code),
    comment && html("span", { class: "xp-remark" }, comment),
  );
}

function drawRun({ folded, rows }) {
  if (!folded) return rows.map(drawRow);
  const onclick = () => fold.replaceWith(html("div", null, rows.map(drawRow)));
  const fold = html("button", { type: "button", class: "xp-unfold", onclick }, `${count(rows.length)} unchanged lines`);
  return fold;
}

function drawFunction({ name, status, added, removed, runs }, open) {
  const tally = [added && html("span", { class: "xp-more" }, `+${count(added)}`), removed && html("span", { class: "xp-less" }, `−${count(removed)}`)];
  const title = html("summary", null, html("b", null, name), status !== "changed" && html("span", { class: "xp-faint" }, status), tally);
  return html("details", { open }, title, runs.map(drawRun));
}

export class ChangesView {
  element = html("div", { class: "xp-pane xp-changes", tabindex: 0, role: "group", "aria-label": "Changes in the stage" });

  show({ changed, unchanged }) {
    let rows = 0;
    const functions = changed.map((entry) => {
      const open = rows < MOST_ROWS_OPEN;
      rows += entry.added + entry.removed;
      return drawFunction(entry, open);
    });
    const title = `${unchanged.length} unchanged ${unchanged.length === 1 ? "function" : "functions"}`;
    put(
      this.element,
      changed.length ? functions : html("p", { class: "xp-empty" }, "Nothing changed in this stage."),
      unchanged.length > 0 && html("details", { class: "xp-unchanged" }, html("summary", null, title), html("p", null, unchanged.join(", "))),
    ).scrollTop = 0;
  }
}
