function render({ model, el }) {
  const button = createButton(model.get("label"), () => {
    button.ariaBusy = "true";
    model.send({ event: "download" });
  });
  button.className = "widget-button";
  el.append(button);
  model.on("msg:custom", (message, buffers) => {
    if (button.ariaBusy !== "true") return; // every view of the widget receives the reply
    button.ariaBusy = "false";
    if (buffers.length) downloadBlob(message.name, new Blob(buffers));
  });
}

export default { render };
