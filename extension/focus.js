// What is pointed at and what is selected. Panes never talk to each other: each lights what has the same keys.

const STRONGEST_FIRST = ["taped", "adjoint", "active", "recomputed", "plain", "constant"];

export class Focus {
  hovered = null;
  selected = null;
  items = {};
  #marks = new Map();

  constructor(onChange) {
    this.onChange = onChange;
  }

  /** A target that stands for these items of the current stage. */
  targetOf(numbers) {
    const major = numbers.filter((number) => !this.items[number].minor);
    const items = major.length ? major : numbers;
    return { items, keys: [...new Set(items.flatMap((number) => this.items[number].keys.slice(0, 1)))] };
  }

  /** Forgets a pane's elements, and returns a function that links a new one to some items or keys. */
  linker(pane) {
    const marks = [];
    this.#marks.set(pane, marks);
    return (element, { items = [], keys, target }) => {
      target ??= this.targetOf(items);
      marks.push({ element, items, keys: keys ?? target.items.flatMap((number) => this.items[number].keys) });
      element.addEventListener("pointerenter", () => this.hover(target));
      element.addEventListener("pointerleave", () => this.hover(null));
      element.addEventListener("click", () => this.select(this.selected === target ? null : target));
      return target;
    };
  }

  hover(target) {
    this.hovered = target;
    this.paint();
  }

  select(target) {
    this.selected = target;
    this.paint(true);
  }

  /** The items of the current stage that have something to say about a target, the most telling first. */
  about(target) {
    if (!target) return [];
    const own = (target.items ?? []).map((number) => this.items[number]).filter((item) => item?.note);
    const sharesKey = (item) => item.note && !item.minor && item.keys.some((key) => target.keys.includes(key));
    const found = own.length ? own : Object.values(this.items).filter(sharesKey);
    const telling = found.sort((a, b) => STRONGEST_FIRST.indexOf(a.look) - STRONGEST_FIRST.indexOf(b.look));
    return [...new Map(telling.map((item) => [item.note, item])).values()];
  }

  paint(reveal = false) {
    const chain = new Set(this.about(this.selected ?? this.hovered)[0]?.chain);
    const matches = (mark, target) =>
      !!target && (mark.keys.some((key) => target.keys.includes(key)) || mark.items.some((n) => target.items?.includes(n)));
    for (const mark of [...this.#marks.values()].flat()) {
      mark.element.classList.toggle("xp-lit", matches(mark, this.hovered));
      mark.element.classList.toggle("xp-selected", matches(mark, this.selected));
      mark.element.classList.toggle("xp-chain", mark.items.some((number) => chain.has(number)));
    }
    this.onChange(reveal);
  }
}
