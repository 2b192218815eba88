// The user's functions as a table and a call graph: which were compiled, why and in how long, and which were reused.

import { html, prose, put, scrollTo, walkWithArrows } from "./dom.js";
import { Focus } from "./focus.js";
import { GraphPane, swatch } from "./graph.js";

const HINT = "Point at a function for its reason and its time. Click it to go to it in the stage.";

export class CallsView {
  #functions = [];

  /** `say` shows a note, and `go` is given the name of a function that was clicked. */
  constructor(say, go) {
    this.say = say;
    this.focus = new Focus((reveal) => this.#focusChanged(reveal));
    this.table = html("div", { class: "xp-pane xp-functions", tabindex: 0, role: "group", "aria-label": "Functions" });
    this.graph = new GraphPane(this.focus, null, "Call graph");
    this.element = html("div", { class: "xp-calls" }, this.table, this.graph.element);
    const goTo = (number) => go(this.#functions[number].qualname);
    this.element.addEventListener("click", ({ target }) => {
      const number = target.closest("[data-id]")?.dataset.id;
      if (number) goTo(number);
    });
    this.element.addEventListener("keydown", ({ key, target }) => {
      if (key === "Enter" && this.focus.selected && !target.closest("button")) goTo(this.focus.selected.items[0]);
    });
    walkWithArrows(this.table, () => this.targets, (target) => this.focus.select(target));
  }

  show({ functions, graph, rest }) {
    if (functions === this.#functions) return this.focus.hover(null);
    this.#functions = functions;
    this.focus.items = functions.map(({ qualname, note, look }) => ({ keys: [qualname], note, look }));
    const link = this.focus.linker(this);
    const rank = ({ reason, time, seconds }) => (reason ? 1e6 : 0) + (time ? seconds : 0);
    const order = [...functions.keys()].sort((a, b) => rank(functions[b]) - rank(functions[a]));
    const cell = (...content) => html("td", null, content);
    const rows = order.map((number) => {
      const { name, look, reason, time, machine, share } = functions[number];
      const bar = html("td", { class: "xp-time", style: `--share: ${share}` }, time);
      return html("tr", { class: `xp-function xp-look-${look}`, "data-id": String(number) }, cell(swatch(look), name), cell(reason ? prose(reason) : "reused"), bar, cell(machine));
    });
    this.targets = rows.map((row, k) => link(row, { items: [order[k]] }));
    const heads = ["Function", "Compiled because", "Time", "Machine code"].map((text) => html("th", null, text));
    const others = rest && html("tr", { class: "xp-faint" }, html("td", { colspan: 2 }, "everything else"), cell(rest), cell());
    put(this.table, html("table", null, html("thead", null, html("tr", null, heads)), html("tbody", null, rows, others)));
    const slowest = functions[order[0]];
    const isPartial = slowest?.reason && functions.some(({ reason }) => !reason);
    this.graph.show(graph, isPartial ? String(order[0]) : null);
    this.focus.paint();
  }

  select(row) {
    this.focus.select(this.focus.targetOf([Number(row.dataset.id)]));
  }

  #focusChanged(reveal) {
    const [item] = this.focus.about(this.focus.hovered ?? this.focus.selected);
    this.say(item?.note, HINT);
    this.graph.paint();
    // Only the other pane moves: nothing slides from under the pointer.
    const mark = reveal ? "xp-selected" : "xp-lit";
    if (reveal || this.table.matches(":hover")) this.graph.reveal(mark);
    if (reveal || !this.table.matches(":hover")) scrollTo(this.table, this.table.querySelector(`.${mark}`));
  }
}
