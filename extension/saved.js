// The explorer in a saved page: requests are answered from what was saved with it.

import { Explorer } from "./explorer.js";

// The page holds only some foldings. Take the nearest in which the box that was clicked has changed.
function nearestGraph(graphs, opened, toggled) {
  const wanted = new Set(opened);
  const distance = (graph) => graph.opened.length + opened.length - 2 * graph.opened.filter((id) => wanted.has(id)).length;
  const fits = (graph) => graph.nodes.some((node) => node.id === toggled && node.open === wanted.has(toggled));
  const [nearest] = graphs.filter(fits).sort((a, b) => distance(a) - distance(b));
  if (!nearest) throw new Error("This page was saved without that view. The notebook can show it.");
  return nearest;
}

export function show(saved, parent) {
  async function request({ kind, name, opened }, toggled) {
    if (kind === "graph") return nearestGraph(saved.graph[name], opened, toggled);
    return name ? saved[kind][name] : saved[kind];
  }
  new Explorer(parent, saved.opening, request, { live: false });
}
