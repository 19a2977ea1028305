// Shared by the components: buttons and file downloads.

function createButton(label, action, description = label) {
  const element = Object.assign(document.createElement("button"), { type: "button", textContent: label });
  element.title = element.ariaLabel = description;
  element.addEventListener("click", (event) => event.detail < 2 && action()); // ignore a double click's second click
  return element;
}

function downloadBlob(name, blob) {
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(blob) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
}

// Saved figures use the light theme on a white background. `renderSvg` returns the SVG text.
function createSaveButtons(name, renderSvg) {
  const createSvg = async () => new Blob([await renderSvg()], { type: "image/svg+xml" });
  const createPng = async () => {
    const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(await renderSvg())}` });
    await image.decode();
    const canvas = new OffscreenCanvas(2 * image.width, 2 * image.height);
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    return canvas.convertToBlob();
  };
  const toolbar = Object.assign(document.createElement("div"), { className: "gcl-save" });
  for (const [format, createBlob] of [["PNG", createPng], ["SVG", createSvg]]) {
    const save = async () => downloadBlob(`${name}.${format.toLowerCase()}`, await createBlob());
    toolbar.append(createButton(format, save, `Save ${name} as ${format}`));
  }
  return toolbar;
}
