// Sends the selected or dropped files in chunks, each after the kernel has requested it.
const CHUNK_BYTES = 4 * 2 ** 20;

function* generateMessages(files) {
  yield [{ event: "start", files: files.map(({ name, size }) => ({ name, size })) }];
  for (const [index, file] of files.entries()) {
    for (let offset = 0; offset < file.size; offset += CHUNK_BYTES) {
      yield [{ event: "chunk", file: index }, file.slice(offset, offset + CHUNK_BYTES)];
    }
  }
  yield [{ event: "end" }];
}

export default {
  render({ model, el }) {
    const input = Object.assign(document.createElement("input"), { type: "file", multiple: true, hidden: true });
    const button = Object.assign(document.createElement("button"), {
      className: "widget-button",
      textContent: "Upload files",
      title:
        "SMILES, SDF, edge lists, GraphML, GML, GEXF, JSON, matrices (NPY, NPZ, MTX, square tables), images, or a zip. " +
        "You can also drop them here.",
    });
    let pending = null;
    async function sendNext() {
      const current = pending;
      const [message, chunk] = current?.next().value ?? [];
      const buffers = chunk ? [await chunk.arrayBuffer()] : [];
      if (message && current === pending) model.send(message, undefined, buffers);
    }
    function startUpload(files) {
      if (!files.length) return;
      pending = generateMessages([...files]);
      input.value = ""; // so that selecting the same file again fires a change event
      sendNext();
    }
    button.onclick = () => input.click();
    button.ondragover = (event) => event.preventDefault();
    button.ondrop = (event) => (event.preventDefault(), startUpload(event.dataTransfer.files));
    input.onchange = () => startUpload(input.files);
    model.on("msg:custom", sendNext);
    el.append(button, input);
    return () => model.off("msg:custom", sendNext);
  },
};
