// Renders the latest figure that the kernel has sent as JSON. Rendering is deferred while the plot is off screen.

const OFFSCREEN_DELAY_MS = 1000;
const MODE_BAR_BUTTONS = [["lasso2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]];
const CONFIG = { modeBarButtons: MODE_BAR_BUTTONS, displaylogo: false, showTips: false, typesetMath: false };
const MIN_EXPORT_WIDTH = 760; // fits the caption
const CAPTION_LINE_HEIGHT = 16;
const NARROW_WIDTH = 520; // below it, a figure's `meta.narrow` overrides its layout

// A render blocks the page, so that of an off-screen plot waits while the user moves a slider.
let lastInputTime = -Infinity;
const recordInput = (event) => (event.key || event.buttons) && (lastInputTime = event.timeStamp);

// plotly.js is requested from the kernel once per page or output frame. All plots share the reply, and the request
// is retried in case a kernel was busy or has exited.
function loadPlotly(model) {
  const shared = (globalThis.graphclPlotly ??= { ...Promise.withResolvers(), requestTime: -Infinity });
  const handleMessage = async (message, buffers) => {
    if (message.event !== "plotly" || shared.isReceived) return;
    shared.isReceived = true;
    const source = await new Response(new Blob(buffers).stream().pipeThrough(new DecompressionStream("gzip"))).text();
    const module = { exports: {} };
    new Function("module", "exports", "define", source)(module, module.exports);
    shared.resolve(module.exports);
  };
  const requestLibrary = () => {
    if (shared.isReceived || performance.now() - shared.requestTime < 15000) return;
    shared.requestTime = performance.now();
    model.send({ event: "plotly" });
  };
  model.on("msg:custom", handleMessage);
  const retry = setInterval(requestLibrary, 1000);
  requestLibrary();
  return [shared.promise.finally(() => clearInterval(retry)), () => clearInterval(retry)];
}

function listHiddenTraces(plot) {
  return (plot.data ?? []).filter((trace) => trace.uid && trace.visible === "legendonly").map((trace) => trace.uid);
}

// An annotation whose name is the uid of a hidden trace is omitted.
function parseFigure(spec, width, defaultHeight, hiddenTraces) {
  const { data, layout } = JSON.parse(spec);
  Object.assign(layout, { height: layout.height ?? defaultHeight }, width < NARROW_WIDTH && layout.meta?.narrow, { width });
  layout.annotations = layout.annotations?.filter(({ name }) => !name || !hiddenTraces.includes(name));
  return { data, layout };
}

// Copy the zoom and the hidden legend entries of the displayed `plot`.
function copyUserEdits({ data, layout }, plot) {
  data.forEach((trace, index) => (trace.visible = plot.data[index]?.visible ?? trace.visible));
  for (const [name, axis] of Object.entries(plot.layout)) {
    if (/^[xy]axis/.test(name) && axis.autorange === false) layout[name] = { ...layout[name], range: axis.range };
  }
  return { data, layout: { ...layout, paper_bgcolor: "white" } };
}

// Return the SVG text `svg` below the lines of `layout.meta.export_caption`, of which the first is the title.
function addCaption(svg, { width, height, meta, template }) {
  const lines = meta?.export_caption;
  if (!lines) return svg;
  const createElement = (name, attributes, ...children) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", name);
    Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, value));
    element.append(...children);
    return element;
  };
  const { family, color } = template.layout.font;
  const texts = lines.map((line, index) => {
    const style = { "font-family": family, "font-size": index ? 11 : 13, "font-weight": index ? 400 : 600, fill: color };
    return createElement("text", { x: 8, y: 20 + CAPTION_LINE_HEIGHT * index, ...style }, line);
  });
  const offset = 14 + CAPTION_LINE_HEIGHT * lines.length;
  const figure = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  figure.setAttribute("y", offset);
  const background = createElement("rect", { width: "100%", height: "100%", fill: "white" });
  const root = createElement("svg", { width, height: height + offset }, background, ...texts, figure);
  return new XMLSerializer().serializeToString(root);
}

function render({ model, el }) {
  const container = el.appendChild(document.createElement("div"));
  container.style.height = `${model.get("height")}px`;
  container.dataset.figure = model.get("file_stem");
  const [library, cancelRequests] = loadPlotly(model);
  const send = (event, value) => model.send({ event, value });
  let Plotly, renderedKey, timer, isRendering, isDragging, isShiftDrag, isVisible, isClosed;

  function getThemedSpec() {
    const colors = getComputedStyle(el).colorScheme === "dark" ? model.get("dark_colors") : {};
    return model.get("spec").replace(/"(#[0-9a-f]{6})"/g, (_, color) => `"${colors[color] ?? color}"`);
  }

  function addListeners() {
    const getPointData = (event) => event.points[0]?.customdata;
    container.on("plotly_click", (event) => getPointData(event) != null && send("click", getPointData(event)));
    if (!model.get("explorable")) return;
    container.on("plotly_hover", (event) => getPointData(event) != null && send("hover", getPointData(event)));
    container.on("plotly_restyle", scheduleRender); // a legend entry was toggled
    container.on("plotly_deselect", () => isRendering || send("select", null));
    container.on("plotly_selected", (event) => {
      if (!event?.lassoPoints || isRendering) return;
      const indices = event.points.flatMap((point) => point.customdata ?? []);
      send("select", { indices, hidden: listHiddenTraces(container), polygon: event.lassoPoints, extend: isShiftDrag });
    });
  }

  async function renderPlot() {
    timer = null;
    if (!isVisible && performance.now() - lastInputTime < OFFSCREEN_DELAY_MS) return scheduleRender();
    const [spec, width, hiddenTraces] = [getThemedSpec(), container.clientWidth, listHiddenTraces(container)];
    const key = `${width} ${hiddenTraces} ${spec}`;
    if (!Plotly || isClosed || isRendering || isDragging || (spec && !width) || renderedKey === key) return;
    [isRendering, renderedKey] = [true, key];
    try {
      el.classList.toggle("gcl-loading", !spec);
      if (!spec) return void Plotly.purge(container);
      const isFirstRender = !container.data;
      const { data, layout } = parseFigure(spec, width, model.get("height"), hiddenTraces);
      container.style.height = `${layout.height}px`;
      const config = { ...CONFIG, displayModeBar: model.get("explorable") };
      await Plotly.react(container, data, layout, config);
      if (isFirstRender) addListeners();
    } finally {
      isRendering = false;
      scheduleRender();
    }
  }

  function scheduleRender() {
    el.classList.toggle("gcl-blank", model.get("hide_if_empty") && !model.get("spec"));
    el.classList.toggle("gcl-offscreen", isVisible === false);
    if (isVisible) clearTimeout(timer);
    if (isVisible || !timer) timer = setTimeout(renderPlot, isVisible ? 0 : OFFSCREEN_DELAY_MS);
  }

  async function renderSvg() {
    const width = Math.max(container.clientWidth, MIN_EXPORT_WIDTH);
    const figure = parseFigure(model.get("spec"), width, model.get("height"), listHiddenTraces(container));
    const options = { format: "svg", width, height: figure.layout.height, imageDataOnly: true };
    return addCaption(await Plotly.toImage(copyUserEdits(figure, container), options), figure.layout);
  }

  // Rendering during a drag would discard the lasso.
  const endDrag = () => isDragging && setTimeout(() => ((isDragging = false), scheduleRender()), 50);
  container.addEventListener("pointerdown", (event) => ([isDragging, isShiftDrag] = [true, event.shiftKey]));
  if (model.get("explorable")) container.addEventListener("pointerleave", () => send("hover", null));
  for (const name of ["pointerup", "pointercancel"]) window.addEventListener(name, endDrag, true);
  for (const name of ["keydown", "pointermove"]) window.addEventListener(name, recordInput, true);
  const observers = [
    new ResizeObserver(scheduleRender),
    new IntersectionObserver((entries) => ((isVisible = entries.at(-1).isIntersecting), scheduleRender())),
    new MutationObserver(scheduleRender), // detects theme changes
  ];
  observers[0].observe(container);
  observers[1].observe(container);
  for (const node of [document.documentElement, document.body]) observers[2].observe(node, { attributes: true });
  el.classList.add("gcl-loading");
  el.classList.toggle("gcl-explorable", model.get("explorable"));
  el.append(createSaveButtons(model.get("file_stem"), renderSvg));
  model.on("change:spec", scheduleRender);
  library.then((loaded) => ((Plotly = loaded), scheduleRender()));

  return () => {
    isClosed = true;
    cancelRequests();
    observers.forEach((observer) => observer.disconnect());
    for (const name of ["pointerup", "pointercancel"]) window.removeEventListener(name, endDrag, true);
    for (const name of ["keydown", "pointermove"]) window.removeEventListener(name, recordInput, true);
    Plotly?.purge(container);
  };
}

export default { render };
