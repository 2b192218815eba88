// A stage's text.

import { html, lineColour, put, scrollTo, scrollToTop, walkWithArrows } from "./dom.js";

export class ListingPane {
  #rows = [];
  #functions = [];

  constructor(focus) {
    this.focus = focus;
    this.element = html("div", { class: "xp-pane xp-listing", tabindex: 0, role: "group", "aria-label": "Text of the stage" });
    walkWithArrows(this.element, () => this.#rows.filter(({ target }) => target), ({ target }) => focus.select(target));
  }

  show({ lines, plain, items, functions }) {
    this.#functions = functions ?? [];
    const link = this.focus.linker(this);
    this.#rows = (lines ?? []).map((line) => {
      const value = html("span", { class: "xp-value" });
      const isMinor = line.items.length > 0 && line.items.every((number) => items[number].minor);
      const row = html(
        "div",
        {
          class: `xp-row xp-look-${line.look}${line.depth ? "" : " xp-def"}${isMinor && line.depth ? " xp-minor" : ""}`,
          style: lineColour(items[line.items[0]]?.place),
        },
        html("span", { class: "xp-mark" }),
        html("span", { class: "xp-code", style: `--depth: ${line.depth}` }, "  ".repeat(line.depth), line.tokens.map(([text, kind]) => html("span", { class: `xp-${kind}` }, text))),
        value,
        line.comment && html("span", { class: "xp-remark", title: line.comment }, line.comment),
      );
      const target = line.items.length && line.depth ? link(row, { items: line.items, keys: isMinor ? [] : undefined }) : null;
      return { row, value, target, items: line.items, computes: line.computes };
    });
    const rows = lines ? this.#rows.map(({ row }) => row) : (plain ?? "").split("\n").map((text) => html("div", { class: "xp-plain" }, text || " "));
    put(this.element, rows).scrollTop = 0;
  }

  showMoment(moment) {
    const values = new Map(Object.entries(moment?.values ?? {}).map(([id, text]) => [Number(id.split("/").at(-1)), text]));
    const [, current] = (!moment?.returning && moment?.stack.at(-1)) || [];
    for (const { row, value, items, computes } of this.#rows) {
      put(value, computes && values.get(items[0]));
      row.classList.toggle("xp-current", items.includes(current));
    }
    this.element.classList.toggle("xp-stepping", !!moment);
    scrollTo(this.element, this.element.querySelector(".xp-current"));
  }

  /** Marks where a function begins, and scrolls there. */
  seek(name) {
    this.element.querySelectorAll(".xp-def").forEach((row, k) => row.classList.toggle("xp-sought", this.#functions[k] === name));
    scrollToTop(this.element, this.element.querySelector(".xp-sought"));
  }

  reveal() {
    scrollTo(this.element, this.element.querySelector(".xp-selected"));
  }
}
