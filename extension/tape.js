// The tape's slots: what each holds, the bytes that it took, who needs it, and why it is not recomputed.

import { count, html, lineColour, prose, put, scrollTo, walkWithArrows } from "./dom.js";

export function inBytes(size) {
  const power = Math.min(4, Math.floor((String(size).length - 1) / 3));
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** The bytes that each source line puts on the tape. */
export function costsByLine(tape) {
  const totals = new Map();
  for (const { place, bytes } of tape?.ran ? tape.slots : []) totals.set(String(place), (totals.get(String(place)) ?? 0) + bytes);
  const most = Math.max(1, ...totals.values());
  return new Map([...totals].filter(([, bytes]) => bytes).map(([place, bytes]) => [place, { text: inBytes(bytes), share: bytes / most }]));
}

export class TapePane {
  #targets = [];

  constructor(focus) {
    this.focus = focus;
    this.element = html("div", { class: "xp-pane xp-tape", tabindex: 0, role: "group", "aria-label": "Slots of the tape" });
    walkWithArrows(this.element, () => this.#targets, (target) => focus.select(target));
  }

  show(tape) {
    const link = this.focus.linker(this);
    this.#targets = [];
    if (!tape?.slots.length) {
      const empty = "The tape is empty: all that the reverse pass reads is an argument, or is recomputed.";
      put(this.element, html("p", { class: "xp-empty" }, tape ? empty : "Measuring…"));
      return;
    }
    const slots = [...tape.slots].sort((a, b) => b.bytes - a.bytes);
    const segments = slots.filter(({ bytes }) => bytes).map((slot) => {
      const segment = html("span", { style: `flex-grow: ${slot.bytes}`, title: `${slot.name}: ${slot.size}` }, slot.name);
      link(segment, { items: [slot.item] });
      return segment;
    });
    const rows = slots.map((slot) => {
      const row = html(
        "div",
        { class: "xp-slot", style: lineColour(slot.place) },
        html("span", null, html("b", null, slot.name), slot.code && ` = ${slot.code}`, html("span", { class: "xp-faint" }, `  ${slot.type}  ${slot.where}`)),
        html("span", { class: "xp-size" }, tape.ran && (tape.done || slot.count > 0) && [html("span", { class: "xp-faint" }, `× ${count(slot.count)} = `), slot.size]),
        html("span", { class: "xp-why" }, prose(`Read by the reverse ${slot.readers.length ? `of ${slot.readers.slice(0, 2).join(" and ")}` : "pass"}; ${slot.reason}.`)),
      );
      this.#targets.push(link(row, { items: [slot.item] }));
      return row;
    });
    const peak = tape.ran ? `, ${tape.peak} at the peak${tape.done ? "" : " · counted only in part so far"}` : "";
    const scrolled = this.element.scrollTop;
    put(
      this.element,
      html("div", { class: "xp-heading" }, `${slots.length} ${slots.length === 1 ? "slot" : "slots"}${peak}`),
      tape.trade && html("div", { class: "xp-trade" }, tape.trade),
      segments.length > 0 && html("div", { class: "xp-strip" }, segments),
      rows,
    ).scrollTop = scrolled;
  }

  reveal() {
    scrollTo(this.element, this.element.querySelector(".xp-slot.xp-selected"));
  }
}
