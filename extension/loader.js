// The widget's entry point. anywidget takes one module, so this one is handed the others as text and links them.

const linked = (globalThis[Symbol.for("adlab.modules")] ??= new Map());

function urlOf(modules, name) {
  const text = modules[name].replace(/from "\.\/([\w.]+)"/g, (_, needed) => `from "${urlOf(modules, needed)}"`);
  if (!linked.has(text)) linked.set(text, URL.createObjectURL(new Blob([text], { type: "text/javascript" })));
  return linked.get(text);
}

function load(modules, name) {
  return import(urlOf(modules, name));
}

export default {
  async render({ model, el }) {
    return (await load(model.get("modules"), "live.js")).show(model, el);
  },
};
