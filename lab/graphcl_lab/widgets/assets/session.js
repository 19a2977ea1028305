// A reload starts a new kernel, which restores the session whose key this tab has kept.

const STORAGE_KEY = `graphcl-session:${location.pathname}`;

function render({ model }) {
  if (!document.body.dataset.voila) return; // a notebook keeps its kernel
  model.on("change:key", () => sessionStorage.setItem(STORAGE_KEY, model.get("key")));
  model.send({ event: "attach", value: sessionStorage.getItem(STORAGE_KEY) });
}

export default { render };
