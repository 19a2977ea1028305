// A function body. Its parameter `plots` maps element ids to figures.
for (const [id, { data, layout }] of Object.entries(plots)) {
  const draw = () => {
    const element = document.getElementById(id);
    if (element.clientWidth < 520) Object.assign(layout, layout.meta?.narrow);
    if (layout.height) element.style.height = `${layout.height}px`;
    window.Plotly.newPlot(element, data, layout, { displayModeBar: false, responsive: true, typesetMath: false });
  };
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", draw);
  else draw();
}
