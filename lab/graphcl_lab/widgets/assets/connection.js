// Displays a notice in the outermost instrument while its kernel cannot be reached.

const POLL_INTERVAL_MS = 1000;
const LOST_STATUSES = ["dead", "restarting", "autorestarting"];

function createNotice() {
  const notice = Object.assign(document.createElement("div"), { className: "gcl-notice", role: "alert" });
  const text = notice.appendChild(document.createElement("span"));
  if (!document.body.dataset.voila) {
    text.textContent = "This instrument has lost its kernel. Run the notebook's cells again; finished runs are stored.";
    return notice;
  }
  text.textContent = "The connection to the server is lost. Your data, settings and runs are saved.";
  async function reconnect() {
    try {
      await fetch(`${document.body.dataset.baseUrl}static/voila.js`, { method: "HEAD", cache: "no-store" });
      location.reload();
    } catch {
      text.textContent = "The server does not answer. Start “graphcl dashboard” again on the same port, then reconnect.";
    }
  }
  notice.append(Object.assign(createButton("Reconnect", reconnect), { className: "widget-button gcl-primary" }));
  return notice;
}

// Returns a function that stops watching.
function watchConnection(model, el) {
  const widgetModel = model.set({}); // see component.js
  let notice, lostCount = 0;
  const timer = setInterval(() => {
    const { kernel } = model.widget_manager; // some hosts expose none
    const instrument = el.closest(".gcl");
    if (!kernel || !instrument || instrument.parentElement.closest(".gcl")) return;
    const isLost = kernel.connectionStatus !== "connected" || LOST_STATUSES.includes(kernel.status);
    lostCount = isLost || !widgetModel.comm_live ? lostCount + 1 : 0;
    instrument.toggleAttribute("data-disconnected", lostCount > 1); // a page that unloads also disconnects
    if (lostCount === 2) el.after((notice = createNotice()));
    if (lostCount === 0) notice?.remove();
  }, POLL_INTERVAL_MS);
  return () => clearInterval(timer);
}
