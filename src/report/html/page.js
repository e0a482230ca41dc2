"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const values = new Map(data.values.map((value) => [value.name, value]));
const ROW = 54;
const LANE = 11;
const LONGEST_CHAIN = 12;

// Strings among the children become text nodes, so no name is ever read as markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  for (const child of children.flat(Infinity)) if (child != null) element.append(child);
  return element;
}

function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function link(name) {
  if (!values.has(name)) return make("code", "", "%" + name);
  const button = make("button", "value", "%" + name);
  button.onclick = (event) => {
    event.stopPropagation();
    choose(name);
  };
  return button;
}

const spaced = (items) => items.flatMap((item, at) => (at ? [" ", item] : [item]));
const section = (title, items) => (items.length ? [make("h2", "", title), items] : []);
const amountOf = (amount) => [make("b", "", amount.rounded), make("div", "type", amount.formula)];
const namesIn = (node) => [...node.makes, ...(node.inside ?? []).map((member) => member[1])];

// One node a row, in the order of execution. A value runs down a lane until its last reader.
function drawGraph() {
  const lastReader = data.nodes.map((_, at) => at);
  data.nodes.forEach((node, at) => node.reads?.forEach((source) => (lastReader[source] = at)));
  const busyUntil = [];
  const lanes = data.nodes.map((_, at) => {
    const free = busyUntil.findIndex((end) => end <= at);
    const lane = free < 0 ? busyUntil.length : free;
    busyUntil[lane] = lastReader[at];
    return lane;
  });
  const step = Math.min(LANE, 220 / busyUntil.length);
  const width = busyUntil.length * step + 14;
  const place = (at) => [width - 14 - lanes[at] * step, at * ROW + 24];
  const svg = shape("svg", { width, height: data.nodes.length * ROW });
  data.nodes.forEach((node, at) => {
    for (const source of node.reads ?? []) {
      const [[x0, y0], [x1, y1]] = [place(source), place(at)];
      const d = `M${x0} ${y0}V${y1 - 30}C${x0} ${y1 - 10} ${x1} ${y1 - 20} ${x1} ${y1}`;
      svg.append(shape("path", { d, "data-from": source, "data-to": at }));
    }
  });
  data.nodes.forEach((node, at) => svg.append(shape("circle", { cx: place(at)[0], cy: place(at)[1], r: 5, class: node.class })));
  byId("graph-view").append(make("div", "graph", svg, make("div", "nodes", data.nodes.map(drawNode))));
}

function drawNode(node, at) {
  const exchange = node.class === "collective" && data.collectives.find((each) => each.values.includes(node.makes[0]));
  const summary = exchange ? `over ${exchange.axes.join(", ")}: ${exchange.each.rounded}` : [...new Set(node.inside?.map((member) => member[0]))].join(" · ");
  const made = node.makes.map((name) => [link(name), " ", make("span", "type", values.get(name)?.type), " "]);
  node.element = make("div", "node " + node.class, make("div", "", make("b", "", node.title), " ", summary), make("div", "", made));
  node.element.onclick = () => choose(node.makes[0] ?? data.nodes[node.reads[0]]?.makes[0], at);
  return node.element;
}

function choose(name, at = data.nodes.findIndex((node) => namesIn(node).includes(name))) {
  if (at < 0) at = data.nodes.findIndex((node) => node.weights?.includes(name));
  const node = data.nodes[at];
  document.querySelectorAll(".chosen").forEach((element) => element.classList.remove("chosen"));
  document.querySelectorAll(`[data-from="${at}"], [data-to="${at}"]`).forEach((edge) => edge.classList.add("chosen"));
  node?.element.classList.add("chosen");
  node?.element.scrollIntoView({ block: "nearest" });
  byId("details").replaceChildren(make("div", "", values.has(name) ? valueDetails(values.get(name)) : [], node ? nodeDetails(node) : []));
  byId("details").scrollTop = 0;
}

function valueDetails(value) {
  const picture = make("div", "");
  // The pictures are irc's own SVG, which holds only numbers and identifiers.
  picture.innerHTML = data.pictures[value.picture] ?? "";
  const chain = [];
  for (let step = value; step?.why && !chain.includes(step) && chain.length < LONGEST_CHAIN; step = values.get(step.from)) chain.push(step);
  const exchanges = data.collectives.filter((each) => each.values.includes(value.name));
  return [
    section("Value", [make("p", "", link(value.name), make("div", "type", value.type, value.local ? " (one rank's block)" : ""))]),
    section("Which rank holds which block", picture.firstChild ? [picture] : []),
    section("Collective", exchanges.map((each) => make("p", "", `${each.kind}: `, amountOf(each.each), reasonsOf(each)))),
    section("Why this layout", chain.map((step) => make("p", "", link(step.name), " ", step.why))),
  ];
}

function nodeDetails(node) {
  const names = namesIn(node);
  const unfused = data.unfused.filter(([from, to]) => names.includes(from) || names.includes(to));
  return [
    section(node.title, (node.inside ?? []).map(([operation, name]) => make("div", "", operation, " ", link(name)))),
    section("Reads", [...(node.reads ?? []).flatMap((at) => data.nodes[at].makes), ...(node.weights ?? [])].map((name) => make("div", "", link(name)))),
    section("Not fused", unfused.map(([from, to, why]) => make("p", "", link(from), " with ", link(to), ": ", why))),
    section("Steps of fusion", (node.steps ?? []).map((step) => make("div", "faint", step))),
  ];
}

function reasonsOf(exchange) {
  return [exchange.causes.map((cause) => make("div", "", cause)), exchange.remedies.map((remedy) => make("div", "faint", "Remedy: ", remedy))];
}

function drawCosts() {
  const rows = data.collectives.map((each) => {
    const bar = make("div", "bar");
    bar.style.width = `${(100 * each.weight) / (data.collectives[0].weight || 1)}%`;
    const what = [each.count === "1" ? null : `${each.count} × `, make("b", "", each.kind), " ", each.axes.join(", ")];
    const cost = [each.time ? make("div", "", make("b", "", each.time)) : null, amountOf(each.amount), bar];
    const cells = [what, cost, [make("div", "type", each.moved), link(each.values[0])], reasonsOf(each)];
    return make("tr", "", cells.map((cell) => make("td", "", cell)));
  });
  const head = make("tr", "", ["Collective", "Cost", "Values", "Cause"].map((title) => make("th", "", title)));
  const table = rows.length ? make("table", "", head, rows) : make("p", "", "No data move between ranks.");
  byId("costs-view").append(make("div", "", section("Warnings", data.warnings.map((warning) => make("p", "", warning))), table));
}

// Runs of lines with one mark. Where a pass changed lines one for one, each new line follows its old one.
function runsOf(lines) {
  const runs = [];
  for (const line of lines) runs.at(-1)?.[0][0] === line[0] ? runs.at(-1).push(line) : runs.push([line]);
  const isReplaced = (at) => runs[at]?.[0][0] === "-" && runs[at + 1]?.[0][0] === "+" && runs[at].length === runs[at + 1].length;
  return runs.flatMap((run, at) => {
    if (isReplaced(at)) return run.flatMap((line, row) => [[line], [runs[at + 1][row]]]);
    return isReplaced(at - 1) ? [] : [run];
  });
}

function drawPasses() {
  const listing = make("div", "listing");
  const count = (stage, mark) => stage.lines.filter((line) => line[0] === mark).length;
  const buttons = data.stages.map((stage, at) => {
    const button = make("button", "", stage.name, at ? make("small", "", ` +${count(stage, "+")} −${count(stage, "-")}`) : null);
    button.onclick = () => {
      buttons.forEach((other) => other.classList.toggle("current", other === button));
      const runs = runsOf(stage.lines);
      listing.replaceChildren(make("div", "", runs.map((run) => make("pre", { "+": "added", "-": "removed" }[run[0][0]] ?? "", run.join("\n")))));
    };
    return button;
  });
  const toggle = Object.assign(make("input", ""), { type: "checkbox", checked: true });
  toggle.onchange = () => listing.classList.toggle("new-only", !toggle.checked);
  byId("passes-view").append(make("div", "stages", spaced(buttons), " ", make("label", "", toggle, " removed lines")), listing);
  (buttons[data.stages.findIndex((stage) => stage.name === "completion")] ?? buttons[0]).click();
}

