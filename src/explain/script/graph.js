// The two drawings. Only the rows and arcs in view exist, so scrolling costs the same in any graph.
const ROW_HEIGHT = 20;
const GUTTER = 84;
const showsAll = document.getElementById("all");
const showsOnlyMatches = document.getElementById("only");

const nodesById = new Map();
let current = null;
// The nodes of the other drawing that the current one became, or came from.
let kin = new Set();
// The nodes that the search has found, or null without a search.
let matches = null;

const [before, after] = ["before", "after"].map((side) => {
  const box = document.getElementById(side);
  const drawing = { side, box, svg: box.querySelector("svg"), list: box.querySelector("ol"), nodes: data[side] };
  drawing.nodes.forEach((node, index) => {
    Object.assign(node, { id: `${side}-${index}`, drawing, readers: [], relatives: [], gaps: [] });
    node.operands = node.operands.map(([at, result, parameter]) => ({ node: drawing.nodes[at], result, parameter }));
    node.operands.forEach(({ node: operand, result, parameter }) => operand.readers.push({ node, result, parameter }));
    nodesById.set(node.id, node);
  });
  return Object.assign(drawing, { order: rowOrder(drawing.nodes), shown: [] });
});
const drawings = [before, after];

function relate(source, compiled, how, pass) {
  source.relatives.push({ node: compiled, how, pass });
  compiled.relatives.push({ node: source, how, pass });
}

const sourceOutputs = new Map(before.nodes.filter((it) => it.kind === "output").map((it) => [nameOf(it), it]));
for (const node of after.nodes) {
  const origin = node.kind === "output" ? sourceOutputs.get(nameOf(node)) : before.nodes[node.origin];
  if (origin) relate(origin, node, "origin");
  if (node.unfused) origin.unfused = node.unfused;
  node.replaced?.forEach(([at, how, pass]) => relate(before.nodes[at], node, how, pass));
  for (const [at, reason] of new Map(node.apart)) {
    node.gaps.push({ node: after.nodes[at], reason });
    after.nodes[at].gaps.push({ node, reason });
  }
}

// Inputs stand just above their first reader, so that weights do not bury a network's start, and outputs just below
// their value.
function rowOrder(nodes) {
  const order = new Set();
  for (const node of nodes.filter((it) => it.kind !== "input" && it.kind !== "output")) {
    node.operands.forEach((operand) => order.add(operand.node));
    order.add(node);
    node.readers.forEach((reader) => reader.node.kind === "output" && order.add(reader.node));
  }
  nodes.forEach((node) => order.add(node));
  return [...order];
}

const isFree = (node) => (node.kind === "input" || node.kind === "view") && !node.commands;
const isFiltering = () => matches !== null && showsOnlyMatches.checked;

function layOut(drawing) {
  const showsFree = showsAll.checked || drawing.nodes.every(isFree);
  const isWanted = isFiltering() ? () => false : (node) => showsFree || !isFree(node);
  drawing.shown = [];
  for (const node of drawing.order) {
    const isShown = isWanted(node) || node === current || kin.has(node) || matches?.has(node);
    node.line = isShown ? drawing.shown.push(node) - 1 : undefined;
  }
  drawing.svg.style.height = drawing.list.style.height = `${drawing.shown.length * ROW_HEIGHT}px`;
}

function rowOf(node) {
  node.row ??= element(
    "li",
    { id: node.id, role: "option", className: `${node.format} ${node.kind} ${node.stage.split(" ")[0]}` },
    element("b", {}, node.op),
    " ",
    element("span", {}, nameOf(node)),
    node.results.length > 1 ? ` +${node.results.length - 1} ` : " ",
    element("i", {}, node.group ? node.group.ops : node.results.map(([, type]) => type).join(", ")),
  );
  const { row } = node;
  row.style.top = `${node.line * ROW_HEIGHT}px`;
  row.ariaSelected = node === current;
  row.ariaPosInSet = node.line + 1;
  row.ariaSetSize = node.drawing.shown.length;
  row.classList.toggle("current", node === current);
  row.classList.toggle("chosen", kin.has(node));
  row.classList.toggle("match", !isFiltering() && Boolean(matches?.has(node)));
  return row;
}

// The nearest nodes on one side that are shown, looking through hidden views.
function neighbours(node, side) {
  const found = new Set(node[side].map((it) => it.node));
  for (const other of found) if (other.line === undefined) other[side].forEach((next) => found.add(next.node));
  return [...found].filter((other) => other.line !== undefined);
}

function arc(svg, from, to) {
  const [top, bottom] = [from, to].map((node) => (node.line + 0.5) * ROW_HEIGHT);
  const reach = Math.max(0, GUTTER - 8 - 10 * Math.log2(Math.abs(to.line - from.line)));
  const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
  path.setAttribute("d", `M${GUTTER} ${top}C${reach} ${top} ${reach} ${bottom} ${GUTTER} ${bottom}`);
  path.classList.add(from.format);
  path.classList.toggle("chosen", from === current || to === current);
}

function paint(drawing) {
  const { box, svg, list, shown } = drawing;
  const first = Math.max(0, Math.floor(box.scrollTop / ROW_HEIGHT));
  const inView = new Set(shown.slice(first, first + box.clientHeight / ROW_HEIGHT + 2));
  svg.replaceChildren();
  for (const node of isFiltering() ? [] : inView) {
    neighbours(node, "operands").forEach((operand) => arc(svg, operand, node));
    neighbours(node, "readers").forEach((reader) => inView.has(reader) || arc(svg, node, reader));
  }
  // A screen reader needs the current row even when it is scrolled away.
  const isActive = current?.drawing === drawing;
  list.replaceChildren(...[...(isActive ? inView.add(current) : inView)].map(rowOf));
  if (isActive) box.setAttribute("aria-activedescendant", current.id);
  else box.removeAttribute("aria-activedescendant");
}

// The row that stands for the selection in a drawing.
const anchorIn = (drawing) => (current?.drawing === drawing ? current : current?.relatives[0]?.node);

function redraw() {
  for (const drawing of drawings) {
    layOut(drawing);
    const { box } = drawing;
    const line = anchorIn(drawing)?.line;
    const offset = line === undefined ? 0 : line * ROW_HEIGHT - box.scrollTop;
    if (offset < 0 || offset > box.clientHeight - ROW_HEIGHT) {
      box.scrollTop = (line - Math.floor(box.clientHeight / ROW_HEIGHT / 2)) * ROW_HEIGHT;
    }
    paint(drawing);
  }
}

// A narrow window shows one drawing at a time.
function showSide(side) {
  explorer.dataset.side = side;
  explorer.querySelectorAll("button").forEach((button) => (button.ariaPressed = button.dataset.side === side));
  redraw();
}

function select(node) {
  current = node ?? null;
  kin = new Set(current?.relatives.map((it) => it.node));
  describe(current);
  showSide(current?.drawing.side ?? explorer.dataset.side);
}

function nodeForKey(drawing, key) {
  const { shown, box } = drawing;
  const page = Math.floor(box.clientHeight / ROW_HEIGHT) - 1;
  const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[key];
  if (step === undefined) {
    const across = { ArrowLeft: before, ArrowRight: after }[key];
    return across && anchorIn(across);
  }
  const line = (anchorIn(drawing)?.line ?? -1) + (current?.drawing === drawing || !isFinite(step) ? step : 0);
  return shown[Math.max(0, Math.min(shown.length - 1, line))];
}

for (const drawing of drawings) {
  const { box } = drawing;
  new ResizeObserver(() => paint(drawing)).observe(box);
  box.addEventListener("scroll", () => paint(drawing));
  box.addEventListener("click", (event) => {
    const row = event.target.closest("li");
    if (!row) return;
    remember("push", () => select(nodesById.get(row.id)));
    explorer.scrollIntoView({ block: "nearest" });
  });
  box.addEventListener("keydown", (event) => {
    const node = !(event.altKey || event.ctrlKey || event.metaKey) && nodeForKey(drawing, event.key);
    if (!node) return;
    event.preventDefault();
    remember("replace", () => select(node));
    node.drawing.box.focus({ preventScroll: true });
    explorer.scrollIntoView({ block: "nearest" });
  });
}
explorer.querySelectorAll("button").forEach((it) => it.addEventListener("click", () => showSide(it.dataset.side)));
showsAll.addEventListener("change", redraw);

