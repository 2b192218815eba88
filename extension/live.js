// The explorer in a notebook: requests go to the kernel as widget messages.

import { Explorer } from "./explorer.js";

export function show(model, parent) {
  const waiting = new Map();
  const view = Math.random().toString(36).slice(2); // Every view of a model hears every reply.
  let sent = 0;

  function request(body) {
    return new Promise((resolve, reject) => {
      const id = `${view}:${sent++}`;
      waiting.set(id, { resolve, reject });
      model.send({ id, request: body });
    });
  }

  function receive({ id, answer, error }) {
    const asker = waiting.get(id);
    waiting.delete(id);
    if (error) asker?.reject(new Error(error));
    else asker?.resolve(answer);
  }

  model.on("msg:custom", receive);
  const explorer = new Explorer(parent, JSON.parse(model.get("opening")), request, { live: true });
  return () => {
    model.off("msg:custom", receive);
    explorer.close();
  };
}
