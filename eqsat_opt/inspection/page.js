// All that comes from the input reaches the page through textContent.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { statistics } = data;
const { explanation } = statistics;

const LINE_HEIGHT = 18, LINES_DRAWN = 40;
const MOST_VALUES_LISTED = 300, NODES_FOR_EACH_LEVEL = 12, MOST_NODES_IN_CLASS = 10, MOST_USERS = 6;

const values = data.values.map(([line, name, owner]) => ({ line, name, owner }));
const valuesByLine = Map.groupBy(values, (value) => value.line);
const classes = new Map(Object.entries(data.classes).map(([owner, { type, nodes }]) => [
  Number(owner),
  { type, nodes: nodes.map(([label, children, cost, isExtracted, isGiven]) => ({ label, children, cost, isExtracted, isGiven })) },
]));
let chosen = values.find(({ owner }) => classes.get(owner).nodes.some((node) => node.isExtracted && !node.isGiven))
  ?? values.find(({ owner }) => classes.get(owner).nodes.length > 1) ?? values[0];

const grouped = (number) => BigInt(number).toLocaleString("en");

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function fillTable(id, heads, rows) {
  const row = (tag, cells) => {
    const result = document.createElement("tr");
    result.append(...cells.map((cell) => element(tag, cell)));
    return result;
  };
  byId(id).replaceChildren(row("th", heads), ...rows.map((cells) => row("td", cells)));
}

// ---- The program. A model has tens of thousands of lines, so only those in view are drawn.

function codePane(id, lines, decorate = () => {}) {
  const pane = byId(id), sheet = document.createElement("div");
  sheet.style.height = `${(lines.length + 1) * LINE_HEIGHT}px`;
  pane.append(sheet);
  const draw = () => {
    const first = Math.max(0, Math.floor(pane.scrollTop / LINE_HEIGHT) - 8);
    sheet.replaceChildren(...lines.slice(first, first + LINES_DRAWN).map((text, offset) => {
      const line = element("div", text, "line");
      line.dataset.number = first + offset + 1;
      line.style.top = `${(first + offset) * LINE_HEIGHT}px`;
      decorate(line, first + offset + 1);
      return line;
    }));
  };
  pane.addEventListener("scroll", draw);
  draw();
  return (number) => {
    const top = (number - 1) * LINE_HEIGHT;
    if (top < pane.scrollTop || top > pane.scrollTop + pane.clientHeight - LINE_HEIGHT) pane.scrollTop = top - 5 * LINE_HEIGHT;
    draw();
  };
}

const showLine = codePane("before", data.before, (line, number) => {
  const [value] = valuesByLine.get(number) ?? [];
  if (!value) return;
  line.classList.add("value");
  line.classList.toggle("chosen", chosen.line === number);
  line.addEventListener("click", () => choose(value));
});
const showResultLine = codePane("after", data.after);

// A value keeps its name, which other functions may use too.
function lineInResult({ line, name }) {
  const start = `${name.split(" ")[0]} =`, expected = (line * data.after.length) / data.before.length;
  const numbers = data.after.flatMap((text, at) => (text.trimStart().startsWith(start) ? [at + 1] : []));
  return numbers.sort((a, b) => Math.abs(a - expected) - Math.abs(b - expected))[0];
}

// ---- Growth and rules

function drawGrowth() {
  const steps = statistics.iterations, chart = byId("chart");
  const most = Math.max(1, ...steps.flatMap((step) => [step.nodes, step.classes]));
  const x = (number) => 70 + (470 * number) / Math.max(1, steps.length - 1), y = (count) => 190 - (175 * count) / most;
  const add = (tag, attributes, text = "") => {
    const shape = document.createElementNS(chart.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    shape.textContent = text;
    chart.append(shape);
  };
  add("path", { d: "M70 15V190H540", fill: "none", stroke: "#8790a0" });
  for (const count of [0, most]) add("text", { x: 64, y: y(count) + 4, "text-anchor": "end" }, grouped(count));
  add("text", { x: 70, y: 206, "text-anchor": "middle" }, "0");
  add("text", { x: 540, y: 206, "text-anchor": "middle" }, Math.max(1, steps.length - 1));
  add("text", { x: 305, y: 212, "text-anchor": "middle" }, "iteration");
  [["nodes", "#1d5fd1"], ["classes", "#c2571a"]].forEach(([key, colour], at) => {
    const points = steps.map((step, number) => `${x(number)},${y(step[key])}`).join(" ");
    add("polyline", { points, fill: "none", stroke: colour, "stroke-width": 2 });
    add("text", { x: 548, y: 24 + 18 * at, fill: colour }, key);
  });
  fillTable("growth", ["iteration", "nodes", "classes", "seconds"],
    steps.map((step, number) => [number, grouped(step.nodes), grouped(step.classes), step.seconds.toFixed(3)]));
}

function verdictOn(rule) {
  if (!statistics.matches[rule]) return "never matched";
  if (!explanation) return "matched";
  if (explanation.lost_on_cost.includes(rule)) return "lost on cost";
  return explanation.rules.includes(rule) ? "needed" : "not needed";
}

function listRules() {
  const wanted = byId("find-rule").value;
  const rows = Object.entries(statistics.matches)
    .sort(([, first], [, second]) => second - first)
    .map(([rule, count]) => [rule, grouped(count), verdictOn(rule), data.places[rule]]);
  fillTable("rules", ["rule", "matches", "outcome", "where"], rows.filter((row) => row.join(" ").includes(wanted)));
}

// ---- The e-graph around the chosen value

function usersOf(owner) {
  const uses = (node) => (node.isExtracted || node.isGiven) && node.children.includes(owner);
  return [...classes].filter(([, { nodes }]) => nodes.some(uses)).map(([user]) => user).slice(0, MOST_USERS);
}

function neighbourhood(centre, depth) {
  const classId = (owner) => (owner === centre ? "chosen" : `${owner}`);
  const depths = new Map([[centre, 0]]), shown = new Map();
  for (const user of byId("users").checked ? usersOf(centre) : []) if (user !== centre) depths.set(user, depth);
  let count = 0;
  for (const [owner, level] of depths) {
    // A node that needs its own class, such as a transpose by the identity, can never be extracted.
    const all = classes.get(owner).nodes.filter((node) => node.isGiven || !node.children.includes(owner))
      .toSorted((a, b) => b.isExtracted - a.isExtracted || b.isGiven - a.isGiven);
    // Much equals a constant or an argument, and little of it has to do with the chosen value.
    const isCrowdedLeaf = level > 0 && all.length > 4 && !all[0].children.length;
    const isOpen = level <= depth && count < NODES_FOR_EACH_LEVEL * (depth + 1) && !isCrowdedLeaf;
    const nodes = isOpen ? all.slice(0, MOST_NODES_IN_CLASS + 2 * depth) : all.filter((node) => !node.children.length).slice(0, 1);
    count += nodes.length;
    for (const child of nodes.flatMap((node) => node.children)) if (!depths.has(child)) depths.set(child, level + 1);
    const rest = { label: nodes.length ? `… ${all.length - nodes.length} more` : "…", children: [], cost: "0" };
    shown.set(owner, nodes.length < all.length || !all.length ? [...nodes, rest] : nodes);
  }
  const nodeId = (owner, at) => `${shown.get(owner)[at].isExtracted ? "extracted" : "other"}-${owner}-${at}`;
  const graph = { nodes: {}, class_data: {} };
  for (const [owner, nodes] of shown) {
    const { type } = classes.get(owner);
    graph.class_data[classId(owner)] = type ? { is: type } : {};
    nodes.forEach((node, at) => {
      const marks = `${node.isExtracted ? "✓ " : ""}${node.isGiven ? "◦ " : ""}`;
      graph.nodes[nodeId(owner, at)] = {
        op: `${marks}${node.label}${node.cost === "0" ? "" : `\n(${node.cost})`}`,
        children: node.children.map((child) => nodeId(child, 0)),
        eclass: classId(owner),
      };
    });
  }
  return graph;
}

async function loadVisualizer() {
  const bytes = Uint8Array.from(atob(byId("visualizer").textContent), (letter) => letter.charCodeAt(0));
  const source = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  return import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
}

const visualizer = loadVisualizer();
let mounted;

async function drawGraph() {
  const { mount } = await visualizer;
  // A new one each time, since it would keep the zoom and the selection of the last graph.
  mounted?.unmount();
  mounted = mount(byId("egraph"));
  mounted.render([JSON.stringify(neighbourhood(chosen.owner, Number(byId("depth").value)))]);
}

function listValues() {
  const title = (value) => `line ${value.line}: ${value.name}`;
  const found = values.filter((value) => title(value).includes(byId("find").value)).slice(0, MOST_VALUES_LISTED);
  byId("value").replaceChildren(...[...new Set([...found, chosen])].map((value) =>
    Object.assign(element("option", title(value)), { item: value, selected: value === chosen })));
  return found;
}

function choose(value) {
  chosen = value;
  const changes = explanation?.changes.filter(({ location }) => Number(location.split(":").at(-2)) === value.line) ?? [];
  byId("rules-of-value").textContent = changes.slice(0, 3)
    .map(({ op, outcome, rules }) => `${op} ${outcome}${rules.length ? `, by ${rules.join(", ")}` : ""}.`).join(" ");
  listValues();
  showLine(value.line);
  showResultLine(lineInResult(value));
  drawGraph();
}

document.title = `${data.name} · eqsat-opt`;
byId("name").textContent = data.name;
byId("summary").textContent = `Cost ${grouped(statistics.cost_before)} before, ${grouped(statistics.cost_after)} after. `
  + `Stop reason: ${statistics.stop_reason}. Iterations: ${Math.max(0, statistics.iterations.length - 1)}.`;
byId("warnings").textContent = statistics.warnings.join("\n");
drawGrowth();
listRules();
byId("find-rule").addEventListener("input", listRules);
if (chosen) {
  byId("find").addEventListener("input", () => {
    const found = listValues();
    if (found.length && !found.includes(chosen)) choose(found[0]);
  });
  byId("value").addEventListener("change", (event) => choose(event.target.selectedOptions[0].item));
  for (const id of ["depth", "users"]) byId(id).addEventListener("change", drawGraph);
  choose(chosen);
} else {
  byId("egraph").replaceWith(element("p", "No value of this input is in the e-graph."));
}
