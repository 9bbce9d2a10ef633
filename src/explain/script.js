// Draws the arcs, and links the drawings, the tables and the chart. Users' text is only ever written as text.
const ROW_HEIGHT = 20;
const GUTTER = 84;
const search = document.querySelector("input[type=search]");
const showsAll = document.querySelector("input[type=checkbox]");
const details = document.getElementById("details");

// Each row's node: its drawing, the nodes that it reads and those that read it, and its line if it is shown.
const nodes = new Map();
let current = null;

const drawings = [...document.querySelectorAll(".graph")].map((element) => {
  const drawing = { element, svg: element.querySelector("svg"), nodes: [], shown: [] };
  for (const row of element.querySelectorAll("li")) {
    const node = { row, drawing, readers: [], isFree: row.classList.contains("free") };
    const indices = new Set(row.dataset.operands.split(" ").filter(Boolean));
    node.operands = [...indices].map((index) => nodes.get(`${element.id}-${index}`));
    node.operands.forEach((operand) => operand.readers.push(node));
    nodes.set(row.id, node);
    drawing.nodes.push(node);
  }
  element.addEventListener("scroll", () => drawArcs(drawing));
  element.addEventListener("keydown", (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    select(drawing.shown[current?.drawing === drawing ? current.line + step : 0] ?? current);
  });
  return drawing;
});

function layOut(drawing) {
  const showsFree = showsAll.checked || drawing.nodes.every((node) => node.isFree);
  drawing.shown = [];
  for (const node of drawing.nodes) {
    const isHidden = node.isFree && !showsFree && node !== current;
    if (node.row.hidden !== isHidden) node.row.hidden = isHidden;
    node.line = isHidden ? undefined : drawing.shown.push(node) - 1;
  }
  drawing.svg.style.height = `${drawing.shown.length * ROW_HEIGHT}px`;
}

// The nearest nodes on one side that are shown, looking through hidden views.
function neighbours(node, side) {
  const found = new Set(node[side]);
  for (const other of found) if (other.line === undefined) other[side].forEach((next) => found.add(next));
  return [...found].filter((other) => other.line !== undefined);
}

// Only arcs with an end in view are drawn, so that scrolling costs the same in any graph.
function drawArcs({ element, svg, shown }) {
  const first = Math.floor(element.scrollTop / ROW_HEIGHT);
  const inView = new Set(shown.slice(first, first + element.clientHeight / ROW_HEIGHT + 2));
  svg.replaceChildren();
  const arc = (from, to) => {
    const [top, bottom] = [from, to].map((node) => (node.line + 0.5) * ROW_HEIGHT);
    const reach = Math.max(0, GUTTER - 8 - 10 * Math.log2(to.line - from.line));
    const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    path.setAttribute("d", `M${GUTTER} ${top}C${reach} ${top} ${reach} ${bottom} ${GUTTER} ${bottom}`);
    path.classList.add(from.row.classList[0]);
    path.classList.toggle("chosen", from === current || to === current);
  };
  for (const node of inView) {
    neighbours(node, "operands").forEach((operand) => arc(operand, node));
    neighbours(node, "readers").forEach((reader) => inView.has(reader) || arc(node, reader));
  }
}

const nameOf = (node) => node.row.querySelector("span").textContent;

function describe(node) {
  details.textContent = node.row.title;
  for (const [label, others] of [["reads", node.operands], ["read by", node.readers]]) {
    if (others.length) details.append(`\n${label}`);
    for (const other of others) {
      details.append(" ", Object.assign(document.createElement("a"), { href: `#${other.row.id}`, textContent: nameOf(other) }));
    }
  }
}

// Marks the node and, in both drawings, all that come from the same node of the source.
function select(node) {
  current?.row.classList.remove("current");
  current = node;
  node.row.classList.add("current");
  describe(node);
  for (const drawing of drawings) {
    const { element } = drawing;
    element.querySelectorAll("li.chosen").forEach((row) => row.classList.remove("chosen"));
    const kin = drawing.nodes.filter((other) => other.row.dataset.origin === node.row.dataset.origin);
    kin.forEach((other) => other.row.classList.add("chosen"));
    layOut(drawing);
    const shown = drawing === node.drawing ? node : kin.find((other) => other.line !== undefined);
    const offset = shown ? shown.line * ROW_HEIGHT - element.scrollTop : 0;
    if (offset < 0 || offset > element.clientHeight - ROW_HEIGHT) {
      element.scrollTop = (shown.line - Math.floor(element.clientHeight / ROW_HEIGHT / 2)) * ROW_HEIGHT;
    }
    drawArcs(drawing);
  }
}

function goTo(node) {
  select(node);
  document.querySelector(".graphs").scrollIntoView({ block: "nearest" });
}

function redraw() {
  drawings.forEach(layOut);
  if (current) select(current);
  else drawings.forEach(drawArcs);
}

let matches = [];
let position = 0;

function showMatch() {
  const count = matches.length ? `${position + 1} of ${matches.length}; Enter for the next` : "no match";
  document.getElementById("matches").textContent = search.value.trim() ? count : "";
  if (matches.length) select(matches[position]);
}

// A node's own name and op come before its operands, its source line and its notes.
search.addEventListener("input", () => {
  const wanted = search.value.trim().toLowerCase();
  const holding = (text) => [...nodes.values()].filter((node) => wanted && text(node).toLowerCase().includes(wanted));
  matches = holding((node) => node.row.textContent);
  if (!matches.length) matches = holding((node) => node.row.title);
  position = 0;
  showMatch();
});
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !matches.length) return;
  position = (position + (event.shiftKey ? matches.length - 1 : 1)) % matches.length;
  showMatch();
});

document.addEventListener("click", (event) => {
  const [row, link] = [".graph li", "a"].map((selector) => event.target.closest(selector));
  if (row) select(nodes.get(row.id));
  if (!link) return;
  event.preventDefault();
  goTo(nodes.get(link.getAttribute("href").slice(1)));
});

const chart = document.querySelector(".chart");
const steps = chart?.dataset.steps.split(",").map((step) => step.split(":"));

function stepAt(event) {
  const { left, width } = chart.getBoundingClientRect();
  const time = Math.max(0, Math.min(steps.length - 1, Math.floor(((event.clientX - left) / width) * steps.length)));
  return { time, node: nodes.get(`after-${steps[time][0]}`), inUse: steps[time][1] };
}

chart?.addEventListener("mousemove", (event) => {
  const { time, node, inUse } = stepAt(event);
  const op = node.row.querySelector("b").textContent;
  document.getElementById("pointed").textContent = `${inUse} in use at command ${time + 1}, ${op} ${nameOf(node)}`;
});
chart?.addEventListener("click", (event) => goTo(stepAt(event).node));

showsAll.addEventListener("change", redraw);
addEventListener("resize", () => drawings.forEach(drawArcs));
redraw();
