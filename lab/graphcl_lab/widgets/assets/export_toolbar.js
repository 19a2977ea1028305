// The script is displayed as well as copied, since an insecure context has no clipboard API.

// noUiSlider's End key uses the range at the slider's creation, not the current one.
function moveSliderToEnd(event) {
  const slider = event.key === "End" && event.target.closest(".gcl .noUi-target")?.noUiSlider;
  if (!slider) return;
  slider.set(slider.options.range.max);
  event.preventDefault();
  event.stopImmediatePropagation();
}

function render({ model, el }) {
  model.send({ event: "mounted" });
  document.addEventListener("keydown", moveSliderToEnd, true);
  let requestedEvent = null; // every view of the widget receives the reply; only the requester handles it
  const request = (event) => model.send({ event: (requestedEvent = event) });
  const dialog = document.createElement("dialog");
  const [status, code] = ["p", "pre"].map((name) => dialog.appendChild(document.createElement(name)));
  dialog.append(createButton("Close", () => dialog.close()));
  el.append(createButton("Copy as Python", () => request("python")));
  el.append(createButton("Save as HTML", () => request("html")), dialog);

  model.on("msg:custom", async (message, buffers) => {
    if (message.event !== requestedEvent) return;
    requestedEvent = null;
    if (message.event === "html") return downloadBlob(message.name, new Blob(buffers, { type: "text/html" }));
    code.textContent = message.text;
    try {
      await navigator.clipboard.writeText(message.text);
      status.textContent = "Copied. This script reproduces what you see.";
    } catch {
      status.textContent = "Select this script and copy it. It reproduces what you see.";
    }
    dialog.showModal();
  });
  return watchConnection(model, el);
}

export default { render };
