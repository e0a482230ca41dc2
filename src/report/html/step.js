// The step: a lane for kernels, one for each set of mesh axes, and memory below, all over the same time.
const LANE_HEIGHT = 30;
const MEMORY_HEIGHT = 170;
const isTimed = data.schedule?.is_timed ?? data.slots.some((slot) => slot.seconds != null);

function scaled(amount, base, units) {
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log(amount) / Math.log(base))));
  return `${+(amount / base ** power).toPrecision(3)} ${units[power]}`;
}

const bytesOf = (bytes) => scaled(bytes, 1024, ["bytes", "KiB", "MiB", "GiB", "TiB"]);
const timeOf = (seconds) => (seconds ? scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]) : "0");
const laneOf = (slot) => slot.axes.join(", ");

function placed(element, style) {
  Object.assign(element.style, style);
  return element;
}

// The shares of the step at which each slot starts and ends. Without a cluster, all are equally long.
function placeSlots() {
  const lengthOf = (slot) => (isTimed ? slot.seconds - slot.hidden : 1);
  const whole = data.slots.reduce((sum, slot) => sum + lengthOf(slot), 0) || 1;
  let clock = 0;
  for (const slot of data.slots) Object.assign(slot, { start: clock / whole, end: (clock += lengthOf(slot)) / whole });
  return whole;
}

// A picture that is 1 wide and 1 high, stretched over the plot.
function strip(height, paths) {
  const svg = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", height });
  for (const [className, d] of Object.entries(paths)) svg.append(shape("path", { class: className, d }));
  return svg;
}

function drawLane(lane, whole) {
  const paths = {};
  const box = (className, start, end, height) => (paths[className] = `${paths[className] ?? ""}M${start} 1V${1 - height}H${end}V1Z`);
  const mostReceived = data.slots.reduce((most, slot) => Math.max(most, slot.received), 1);
  for (const slot of data.slots.filter((slot) => laneOf(slot) === lane)) {
    const hidden = slot.hidden / whole;
    if (hidden && slot.kind.includes("reduce")) box("overlapped", slot.end, slot.end + hidden, 1);
    else if (hidden) box("overlapped", slot.start - hidden, slot.start, 1);
    box(lane ? "collective" : slot.kind, slot.start, slot.end, lane && !isTimed ? Math.max(0.1, slot.received / mostReceived) : 1);
  }
  return strip(LANE_HEIGHT, paths);
}

function drawMemory(top) {
  const outline = data.slots.map((slot) => `V${1 - slot.held / top}H${slot.end}`).join("");
  return strip(MEMORY_HEIGHT, { memory: `M0 1${outline}V1Z`, limit: data.limit <= top && data.limit ? `M0 ${1 - data.limit / top}H1` : "" });
}

// Round times, about eight to a screen.
function ticksOf(whole, zoom) {
  const rough = whole / (8 * zoom);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max(isTimed ? 0 : 1, unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough));
  const tick = (_, at) => placed(make("span", "", isTimed ? timeOf(at * gap) : at * gap), { left: `${(100 * at * gap) / whole}%` });
  return Array.from({ length: Math.ceil(whole / gap - 0.4) }, tick);
}

function slotInWords(slot) {
  const figures = [
    isTimed ? timeOf(slot.seconds) + (slot.hidden ? `, of which ${timeOf(slot.hidden)} behind kernels` : "") : null,
    slot.received ? `${bytesOf(slot.received)} received` : null,
    `${bytesOf(slot.held)} held`,
  ];
  return [make("b", "", slot.kind, slot.axes.length ? ` over ${laneOf(slot)}` : ""), " ", link(slot.value), ": ", figures.filter(Boolean).join("; ")];
}

// A slider that widens the plot around its middle, and tells by how much.
function zoomer(scroller, plot, onZoom) {
  const slider = Object.assign(make("input", ""), { type: "range", min: 0, max: 7, value: 0 });
  slider.oninput = () => {
    const middle = (scroller.scrollLeft + scroller.clientWidth / 2) / scroller.scrollWidth;
    plot.style.width = `${100 * 2 ** slider.value}%`;
    scroller.scrollLeft = middle * scroller.scrollWidth - scroller.clientWidth / 2;
    onZoom(2 ** slider.value);
  };
  slider.oninput();
  return make("label", "", "Zoom ", slider);
}

function drawChart() {
  const whole = placeSlots();
  const lanes = [...new Set(data.slots.map(laneOf))].sort();
  const peak = data.slots.reduce((most, slot) => (slot.held > most.held ? slot : most));
  const showsLimit = data.limit && data.limit <= 2 * peak.held;
  const top = 1.12 * Math.max(peak.held, showsLimit ? data.limit : 1);
  const [ticks, cursor, readout] = [make("div", "ticks"), make("div", "cursor"), make("p", "readout", "At the peak: ", slotInWords(peak))];
  const flag = placed(make("span", "peak"), { left: `${50 * (peak.start + peak.end)}%`, top: `${100 * (1 - peak.held / top)}%` });
  const plot = make("div", "plot", lanes.map((lane) => drawLane(lane, whole)), make("div", "held", drawMemory(top), flag), ticks, cursor);
  const slotAt = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    return data.slots.find((slot) => slot.end >= (event.clientX - left) / width) ?? data.slots.at(-1);
  };
  plot.onmousemove = (event) => {
    const slot = slotAt(event);
    placed(cursor, { left: `${100 * slot.start}%`, width: `${100 * (slot.end - slot.start)}%`, display: "block" });
    readout.replaceChildren(make("span", "", slotInWords(slot)));
  };
  plot.onclick = (event) => choose(slotAt(event).value);

  const level = (bytes, text) => placed(make("span", "", text), { top: `${100 * (1 - bytes / top)}%` });
  const isApart = showsLimit && Math.abs(data.limit - peak.held) > 0.1 * top;
  const levels = [level(peak.held, `peak ${bytesOf(peak.held)}`), level(peak.held / 2, bytesOf(peak.held / 2)), level(0, "memory 0")];
  const labels = lanes.map((lane) => placed(make("div", "", lane ? `over ${lane}` : "kernels"), { height: `${LANE_HEIGHT}px` }));
  const scale = placed(make("div", "held", levels, isApart ? level(data.limit, `limit ${bytesOf(data.limit)}`) : null), { height: `${MEMORY_HEIGHT}px` });
  const scroller = make("div", "scroller", plot);
  const zoom = zoomer(scroller, plot, (factor) => ticks.replaceChildren(...ticksOf(whole, factor)));
  const keys = isTimed
    ? { contraction: "contractions", kernel: "other kernels", collective: "collectives", overlapped: "hidden behind kernels" }
    : { kernel: "kernels", collective: "collectives, as high as their bytes" };
  const legend = Object.entries(keys).map(([className, text]) => make("span", "key " + className, text));
  const hint = isTimed ? null : make("span", "faint", "In order; --cluster gives times.");
  return [make("div", "legend", legend, hint, zoom), make("div", "chart", make("div", "labels", labels, scale), scroller), readout];
}

function drawTable(table) {
  const rowOf = (className) => (row) => {
    const bar = placed(make("div", "bar"), { width: `${100 * row.share}%` });
    const cells = [[row.label, " ", make("span", "faint", row.note)], row.figure, `${Math.round(100 * row.share)}%`, bar];
    return [make("tr", className, cells.map((cell) => make("td", "", cell))), row.parts.map(rowOf("part"))];
  };
  return make("div", "", make("h2", "", table.title), make("table", "shares", table.rows.map(rowOf(""))));
}

function drawStep() {
  const tables = data.summary.map(drawTable);
  const memory = tables.pop();
  const waste = section("Work that ranks repeat or sit out", data.waste.map((line) => make("p", "", line)));
  const chart = data.schedule ? drawSchedule(data.schedule) : data.slots.length ? drawChart() : [];
  byId("step-view").append(make("div", "", chart, make("div", "summary", make("div", "", tables, waste), memory)));
}
