// A stage's graph.

import { button, html, icon, put, svg, walkWithArrows } from "./dom.js";
import { drawEdge, drawNode, outline } from "./shapes.js";
import { Viewport } from "./viewport.js";

const LEGEND = { active: "active", constant: "constant, or not needed", taped: "on the tape", recomputed: "recomputed", adjoint: "derivative", compiled: "compiled", reused: "reused" };

export function swatch(look) {
  return svg("svg", { class: `xp-swatch xp-look-${look}`, viewBox: "-2 -2 24 16" }, outline(look, 20, 12));
}

export class GraphPane {
  #drawn = [];
  #edges = [];
  #cursor = null;

  constructor(focus, toggle, label) {
    this.focus = focus;
    this.toggle = toggle;
    this.content = svg("g");
    this.legend = html("div", { class: "xp-legend" });
    const canvas = html("div", { class: "xp-canvas", tabindex: 0, role: "group", "aria-label": label }, svg("svg", null, this.content));
    this.viewport = new Viewport(canvas, this.content);
    const tools = html(
      "div",
      { class: "xp-tools" },
      button("Zoom out", icon("M3 7h10v2H3z"), () => this.viewport.zoom(0.8)),
      button("Zoom in", icon("M3 7h4V3h2v4h4v2H9v4H7V9H3z"), () => this.viewport.zoom(1.25)),
      button("Fit", "fit", () => this.viewport.fit()),
    );
    this.element = html("div", { class: "xp-pane xp-graph" }, canvas, html("div", { class: "xp-graph-bar" }, this.legend, tools));

    walkWithArrows(canvas, () => this.#drawn.filter(({ target }) => target), (entry) => {
      this.#cursor = entry.node.id;
      focus.select(entry.target);
      this.viewport.reveal(entry.node.box);
    });
    canvas.addEventListener("keydown", ({ key }) => {
      const node = this.#drawn.find(({ node }) => node.id === this.#cursor)?.node;
      if (key === "Enter" && node?.folds) toggle(node);
    });
  }

  /** `around` is the id of a node to keep in sight. */
  show(graph, around) {
    const link = this.focus.linker(this);
    this.#drawn = (graph?.nodes ?? []).map((node) => {
      const drawn = drawNode(node, this.toggle);
      drawn.handle.addEventListener("click", () => (this.#cursor = node.id));
      return { node, ...drawn, target: node.items.length ? link(drawn.handle, { items: node.items }) : null };
    });
    this.#edges = (graph?.edges ?? []).map((edge) => ({ ends: edge.ends, element: drawEdge(edge) }));
    const elements = (isOpen) => this.#drawn.filter(({ node }) => node.open === isOpen).map(({ element }) => element);
    put(this.content, this.#edges.map(({ element }) => element), elements(true), elements(false));
    const looks = Object.keys(LEGEND).filter((look) => this.#drawn.some(({ node }) => !node.open && node.look === look));
    put(this.legend, looks.map((look) => html("span", null, swatch(look), LEGEND[look])));
    this.viewport.reset(graph?.size ?? [1, 1]);
    const kept = this.#drawn.find(({ node }) => node.id === around);
    if (kept) this.viewport.reveal(kept.node.box);
  }

  /** Brings out the edges of whatever is lit. */
  paint() {
    const having = (...names) =>
      new Set(this.#drawn.filter(({ element }) => names.some((name) => element.classList.contains(name))).map(({ node }) => node.id));
    const [lit, chain] = [having("xp-lit", "xp-selected"), having("xp-chain")];
    for (const { ends, element } of this.#edges) {
      element.classList.toggle("xp-lit", ends.some((id) => lit.has(id)) || ends.every((id) => chain.has(id)));
    }
  }

  /** Returns the folded node that the run is inside, if there is one. */
  showMoment(moment) {
    const holding = ([path, item]) => this.#drawn.find(({ node }) => node.path === path && node.items.includes(item));
    const isReturning = moment?.returning && !moment.stack.length;
    const current = isReturning ? this.#drawn.find(({ node }) => node.shape === "result") : moment?.stack.map(holding).findLast(Boolean);
    for (const entry of this.#drawn) {
      entry.setValue(moment?.values[entry.node.path + entry.node.items[0]]);
      entry.element.classList.toggle("xp-current", entry === current);
    }
    if (current) this.viewport.reveal(current.node.box);
    const [path, item] = moment?.stack.at(-1) ?? [];
    const isInside = current?.node.folds && !current.node.open && (path !== current.node.path || item !== current.node.items[0]);
    return isInside ? current.node : null;
  }

  reveal(mark = "xp-selected") {
    const selected = this.#drawn.filter(({ handle }) => handle.classList.contains(mark));
    const first = selected.find(({ node }) => node.id === this.#cursor) ?? selected[0];
    if (first) this.viewport.reveal(first.node.box);
  }
}
