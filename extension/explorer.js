// Puts the panes together. It draws plain data, and gets more through `request`, whatever carries it.

import { html, prose, put, scrollTo } from "./dom.js";
import { Focus } from "./focus.js";
import { GraphPane } from "./graph.js";
import { ListingPane } from "./listing.js";
import { SourcePane } from "./source.js";
import { Stepper } from "./stepper.js";
import { drawCompileReport, drawResult, drawTrouble } from "./summary.js";
import { Tabs } from "./tabs.js";
import { costsByLine, TapePane } from "./tape.js";

const MOST_NOTES = 2;
const DEEPEST_OPENED = 3;
const PATIENCE = 2500;
const WAITING = "Waiting for the kernel. If it has restarted, run the cell again.";

export class Explorer {
  #stages = new Map();
  #toggled = new Set();
  #moment = null;
  #tape = null;
  #measuring = 0;

  constructor(parent, opening, request, { live }) {
    Object.assign(this, { request, live, about: opening.stages });
    this.focus = new Focus((reveal) => this.#focusChanged(reveal));
    this.stepper = new Stepper((body) => this.#ask(body), {
      onMoment: (moment) => this.#showMoment(moment),
      onEdit: (position, text) => this.#edit(position, text),
    });
    this.tabs = new Tabs(opening.stages, (name) => this.open(name), (text, turn) => this.#search(text, turn));
    this.source = new SourcePane(opening.sources, this.focus, live ? (place) => this.stepper.run("line", place) : null);
    this.listing = new ListingPane(this.focus);
    this.slots = new TapePane(this.focus);
    this.graph = new GraphPane(this.focus, (node) => this.#toggle(node));
    this.header = html("div", { class: "xp-header" });
    this.intro = html("div", { class: "xp-intro" });
    this.results = html("div", { class: "xp-pane xp-results", tabindex: 0 });
    this.notes = html("div", { class: "xp-notes", "aria-live": "polite" });
    this.message = html("div", { class: "xp-message", role: "status" });
    const panes = [this.source.element, this.listing.element, this.slots.element, this.graph.element, this.results];
    this.element = html(
      "div",
      {
        class: "adlab",
        "data-lm-suppress-shortcuts": "true", // Or JupyterLab takes the arrow keys.
        onkeydown: ({ key }) => key === "Escape" && this.focus.select(null),
      },
      this.header,
      this.tabs.element,
      this.intro,
      html("div", { class: "xp-panes", role: "tabpanel" }, panes),
      this.notes,
      this.message,
      live && this.stepper.element,
    );
    this.element.addEventListener("pointerenter", () => this.#fetchAll(), { once: true });
    parent.append(this.element);
    this.#showSummary(opening.summary);
    for (const stage of opening.drawn) this.#stages.set(stage.name, stage);
    this.open(opening.drawn[0].name);
  }

  close() {
    this.#measuring++;
    this.stepper.stop();
    this.graph.viewport.observer.disconnect();
    this.element.remove();
  }

  /** Gives undefined, and says why, if the request fails. */
  async #ask(body, detail) {
    const timer = setTimeout(() => put(this.message, WAITING), PATIENCE);
    try {
      const answer = await this.request(body, detail);
      if (body.kind !== "survey" || this.message.textContent === WAITING) put(this.message);
      return answer;
    } catch (error) {
      put(this.message, prose(error.message));
    } finally {
      clearTimeout(timer);
    }
  }

  async #fetch(name) {
    if (!this.#stages.has(name)) this.#stages.set(name, this.#ask({ kind: "stage", name }));
    const stage = await this.#stages.get(name);
    if (!stage) this.#stages.delete(name);
    return stage;
  }

  // Only once someone comes near, so that running a whole notebook draws nothing that goes unseen.
  async #fetchAll() {
    for (const { name } of this.about) await this.#fetch(name);
  }

  async open(name) {
    this.wanted = name;
    this.tabs.choose(name);
    const stage = await this.#fetch(name);
    if (!stage || this.wanted !== name) return;
    this.stage = stage;
    this.element.dataset.stage = name;
    [this.focus.items, this.focus.hovered] = [stage.items ?? {}, null];
    put(this.intro, this.about.find((about) => about.name === name).summary);
    this.listing.show(stage);
    this.graph.show(stage.graph);
    this.#showTape();
    this.#paintMoment();
    this.focus.paint(true);
    if (name === "tape") this.#measure();
  }

  async #toggle({ id, open }) {
    const { stage } = this;
    this.#toggled.add(id);
    const opened = open ? stage.graph.opened.filter((other) => other !== id) : [...stage.graph.opened, id];
    stage.graph = (await this.#ask({ kind: "graph", name: stage.name, opened }, id)) ?? stage.graph;
    if (stage !== this.stage) return;
    this.graph.show(stage.graph, id);
    this.#paintMoment();
    this.focus.hover(null);
  }

  async #measure() {
    const mine = ++this.#measuring;
    while (!this.#tape?.done && this.stage.name === "tape") {
      const tape = await this.#ask({ kind: "tape" });
      if (!tape || mine !== this.#measuring) return;
      this.#tape = tape;
      // Redrawing under the pointer would swallow its click.
      if (tape.done || !this.slots.element.matches(":hover:has(.xp-slot)")) this.#showTape();
      this.focus.paint();
      if (!this.live) return;
    }
  }

  #showTape() {
    const tape = this.stage.name === "tape" ? this.#tape : null;
    this.slots.show(tape);
    this.source.showCosts(costsByLine(tape));
  }

  #showSummary(summary) {
    const { call, result, compile } = summary;
    put(this.header, drawResult(call, result), drawCompileReport(compile), drawTrouble(result, this.live && (() => this.stepper.run("nan"))));
    put(this.results, drawResult(call, result));
    this.stepper.reset(summary);
  }

  async #edit(position, text) {
    this.stepper.stop();
    const summary = await this.#ask({ kind: "edit", position, text });
    if (!summary) return;
    this.#moment = this.#tape = null;
    this.#showSummary(summary);
    this.#paintMoment();
    this.#measure();
  }

  async #showMoment(moment) {
    this.#moment = moment;
    if (moment.stage !== this.stage.name) await this.open(moment.stage);
    // Stepping into the user's own loops and calls opens them, unless the user has folded them.
    for (let node; (node = this.#paintMoment()); ) {
      const isTooDeep = node.path.split("/").length > DEEPEST_OPENED;
      if (moment.busy || isTooDeep || (node.shape === "numpy" && !moment.origin) || this.#toggled.has(node.id)) return;
      await this.#toggle(node);
    }
  }

  #paintMoment() {
    const moment = this.#moment?.stage === this.stage.name ? this.#moment : null;
    for (const pane of [this.source, this.listing]) pane.showMoment(moment);
    return this.graph.showMoment(moment);
  }

  #focusChanged(reveal) {
    if (!this.stage) return;
    const target = this.focus.selected ?? this.focus.hovered;
    const notes = this.focus.about(target).slice(0, MOST_NOTES).map(({ note }) => html("p", null, prose(note)));
    const hint = target && this.stage.items ? "Nothing in this stage comes from that." : "Point at an expression, a line or a node. Click it to follow it from stage to stage.";
    put(this.notes, notes.length ? notes : html("p", { class: "xp-faint" }, hint));
    this.graph.paint();
    if (reveal) for (const pane of [this.source, this.listing, this.slots, this.graph]) pane.reveal();
  }

  /** Goes to one of the lines that hold the text, and says which. */
  #search(text, turn) {
    const pane = { source: this.source, tape: this.slots }[this.stage.name] ?? this.listing;
    const rows = [...pane.element.querySelectorAll(".xp-row, .xp-plain, .xp-slot")];
    const found = text ? rows.filter((row) => row.textContent.toLowerCase().includes(text.toLowerCase())) : [];
    const chosen = found[turn % found.length];
    for (const row of rows) row.classList.toggle("xp-match", found.includes(row));
    if (chosen && !chosen.classList.contains("xp-selected")) chosen.click();
    scrollTo(pane.element, chosen);
    return chosen ? `${(turn % found.length) + 1} of ${found.length}` : text && "no match";
  }
}
