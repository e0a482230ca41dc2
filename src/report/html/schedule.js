// The schedule of a pipeline: a lane for each set of ranks, with a box for each run of a task.
const PHASES = { forward: "forward", backward: "backward", weights: "weights' gradients", once: "once a step" };
const MOST_NUMBERED = 1500;

function drawSchedule({ end, bubble, tasks, lanes }) {
  const whole = end || 1;
  const height = Math.max(12, Math.min(LANE_HEIGHT, Math.floor(480 / lanes.length)));
  const phaseOf = (task) => (tasks[task][1] in PHASES ? tasks[task][1] : "once");
  const readout = make("p", "readout", `The busiest rank is idle for ${+(100 * bubble).toPrecision(3)}% of the time that it works.`);
  const isNumbered = lanes.reduce((count, lane) => count + lane.runs.length, 0) <= MOST_NUMBERED;
  const drawRuns = (lane) => {
    const paths = {};
    for (const [task, , start, stop] of lane.runs) paths[phaseOf(task)] = `${paths[phaseOf(task)] ?? ""}M${start / whole} 1V0H${stop / whole}V1Z`;
    const number = ([, microBatch, start, stop]) => placed(make("span", "", microBatch), { left: `${(100 * start) / whole}%`, width: `${(100 * (stop - start)) / whole}%` });
    const row = make("div", "runs", strip(height, paths), isNumbered ? lane.runs.filter(([task]) => phaseOf(task) !== "once").map(number) : []);
    row.onmousemove = (event) => {
      const { left, width } = row.getBoundingClientRect();
      const [task, microBatch, start, stop, held] = lane.runs.find((run) => run[3] >= (whole * (event.clientX - left)) / width) ?? lane.runs.at(-1);
      const figures = [isTimed ? `${timeOf(stop - start)} from ${timeOf(start)}` : null, `${bytesOf(held)} held`];
      readout.replaceChildren(make("b", "", tasks[task][0]), phaseOf(task) === "once" ? "" : ` of micro-batch ${microBatch}`, ": ", figures.filter(Boolean).join("; "));
    };
    return placed(row, { lineHeight: `${height}px` });
  };
  const label = (lane) => placed(make("div", "", `rank ${lane.first_rank} `, make("span", "faint", bytesOf(lane.peak))), { height: `${height}px`, lineHeight: `${height}px` });
  const ticks = make("div", "ticks");
  const plot = make("div", "plot", lanes.map(drawRuns), ticks);
  const scroller = make("div", "scroller", plot);
  const zoom = zoomer(scroller, plot, (factor) => ticks.replaceChildren(...(isTimed ? ticksOf(whole, factor) : [])));
  const used = new Set(tasks.map((_, task) => phaseOf(task)));
  const legend = Object.entries(PHASES).filter(([phase]) => used.has(phase)).map(([phase, text]) => make("span", "key " + phase, text));
  const hint = isTimed ? null : make("span", "faint", "By their products; --cluster gives times.");
  return make("div", "schedule", make("div", "legend", legend, hint, zoom), make("div", "chart", make("div", "labels", lanes.map(label)), scroller), readout);
}
