// The row of stages, the buttons for the other views, and the search box.

import { html } from "./dom.js";

export class Tabs {
  constructor(stages, views, { open, toggle, search }) {
    const viewButton = ({ name, title, summary, absent }) =>
      html("button", { type: "button", title: absent ?? summary, disabled: !!absent, onclick: () => toggle(name) }, title);
    this.views = new Map(views.map((view) => [view.name, viewButton(view)]));
    this.buttons = new Map(stages.map(({ name, title }) => [name, html("button", { type: "button", role: "tab", onclick: () => open(name) }, title)]));
    const tabs = [...this.buttons.values()];
    const onkeydown = (event) => {
      const here = tabs.indexOf(event.target);
      const next = tabs[{ ArrowRight: here + 1, ArrowLeft: here - 1, Home: 0, End: tabs.length - 1 }[event.key]];
      if (!next) return;
      event.preventDefault();
      next.focus();
      next.click();
    };
    const found = html("span", { class: "xp-faint xp-found", "aria-live": "polite" });
    const box = html("input", { type: "search", placeholder: "search", "aria-label": "Search this stage" });
    let turn = 0;
    const find = () => (found.textContent = search(box.value.trim(), turn));
    box.addEventListener("input", () => find((turn = 0)));
    box.addEventListener("keydown", ({ key }) => key === "Enter" && find(turn++));
    const list = html("div", { role: "tablist", "aria-label": "Stages", onkeydown }, tabs);
    this.element = html("div", { class: "xp-tabs" }, list, found, html("div", { class: "xp-views" }, [...this.views.values()]), box);
  }

  choose(chosen, view) {
    for (const [name, button] of this.views) button.setAttribute("aria-pressed", name === view);
    for (const [name, tab] of this.buttons) {
      tab.setAttribute("aria-selected", name === chosen);
      tab.tabIndex = name === chosen ? 0 : -1;
    }
  }
}
