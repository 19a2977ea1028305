// Appended to the module of every component, whose default export has been renamed to `definition`.

// If this module takes over 2 s to load, anywidget drops all messages to its model from then on. The base class's
// handler does not, and the kernel resends what was missed.
function initialize({ model }) {
  const widgetModel = model.set({}); // `model` is a proxy, and `set` returns the model behind it
  const base = Object.getPrototypeOf(Object.getPrototypeOf(widgetModel));
  widgetModel.comm?.on_msg(base._handle_comm_msg.bind(widgetModel));
  model.send({ event: "initialized" });
}

export default { ...definition, initialize };
