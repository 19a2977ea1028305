// Displays HTML from the kernel. Elements with data-pick share one tab stop: arrow keys move the focus, Enter picks.

const KEY_OFFSETS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

function serializeSvg(drawing) {
  const copy = drawing.cloneNode(true);
  const { width, height } = drawing.viewBox.baseVal;
  copy.querySelectorAll("[data-pick]").forEach((target) => target.remove());
  copy.setAttribute("width", 2 * width);
  copy.setAttribute("height", 2 * height);
  copy.style.background = "white";
  return new XMLSerializer().serializeToString(copy);
}

// An optional instrument is in the page only once the kernel has built it.
function scrollToInstrument(root, name) {
  const observer = new MutationObserver(scroll);
  function scroll() {
    const instrument = root.querySelector(`.gcl.gcl-${name}:has(.gcl-title h3)`);
    if (!instrument) return;
    observer.disconnect();
    requestAnimationFrame(() => instrument.scrollIntoView());
  }
  observer.observe(root, { childList: true, subtree: true });
  scroll();
}

function render({ model, el }) {
  const content = el.appendChild(document.createElement("div"));
  const isEdge = (target) => target.dataset.pick.startsWith("edge:");
  const getTargets = () => [...content.querySelectorAll("[data-pick]")].sort((a, b) => isEdge(a) - isEdge(b));
  const sendPick = (target) => model.send({ event: "pick", value: target.dataset.pick });

  function update() {
    const focused = content.contains(document.activeElement) && document.activeElement.dataset.pick;
    content.innerHTML = model.get("html");
    el.classList.toggle("gcl-blank", !model.get("html"));
    getTargets().forEach((target, index) => {
      target.setAttribute("role", "button");
      target.tabIndex = index ? -1 : 0;
      if (target.dataset.pick === focused) target.focus({ preventScroll: true });
    });
  }

  content.addEventListener("click", (event) => {
    const target = event.target.closest("[data-pick], [data-jump]");
    if (target?.dataset.open) model.send({ event: "open", value: target.dataset.open });
    if (target?.dataset.jump) scrollToInstrument(el.closest(".gcl"), target.dataset.jump);
    else if (target && event.detail < 2) sendPick(target);
  });
  content.addEventListener("keydown", (event) => {
    if (!event.target.dataset.pick) return;
    if (event.key in KEY_OFFSETS) {
      const elements = getTargets();
      elements.at((elements.indexOf(event.target) + KEY_OFFSETS[event.key]) % elements.length).focus();
    } else if (event.key === "Enter" || event.key === " ") sendPick(event.target);
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  el.dataset.lmSuppressShortcuts = "true"; // otherwise JupyterLab uses the arrow keys to move between cells
  const fileStem = model.get("file_stem");
  if (fileStem) el.append(createSaveButtons(fileStem, () => serializeSvg(content.querySelector("svg"))));
  model.on("change:html", update);
  update();
}

export default { render };
