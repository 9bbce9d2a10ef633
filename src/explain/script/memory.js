// The memory chart's cursor, and the table of what is held there.
const LARGEST_SHOWN = 12;
const chart = document.querySelector(".chart");
const { steps = [], tensors, peak, fixed, allocated } = data.memory ?? {};
// The command that the cursor returns to when the pointer leaves.
let pinned = peak;

const commandAt = (time) => after.nodes[steps[time][0]];

function heldRow([value, tensor = "", reader = ""], bytes, className = "") {
  const cells = [value, tensor, reader].map((parts) => element("td", {}, ...[parts].flat()));
  const size = element("td", { className: "number" }, readableBytes(bytes));
  size.dataset.bytes = bytes;
  return element("tr", { className }, ...cells, size);
}

function tensorRow([, last, bytes, type, writer, result, module, isCopy, isSaved]) {
  const node = after.nodes[writer];
  const role = result === null ? "workspace of " : isCopy ? "copy from " : "";
  const value = [role, role ? linkTo(node) : linkTo(node, result), faint(` ${module}`)];
  return heldRow([value, element("code", {}, type), linkTo(commandAt(last))], bytes, isSaved ? "saved" : "scratch");
}

function showMoment(time) {
  if (!chart) return;
  const [node, inUse] = [commandAt(time), steps[time][1]];
  const moment = `${readableBytes(inUse)} in use at command ${time + 1}${time === peak ? " (the peak)" : ""}: ${node.op} `;
  document.getElementById("pointed").replaceChildren(moment, linkTo(node));
  Object.assign(chart, { ariaValueNow: time + 1, ariaValueText: moment + nameOf(node) });
  chart.querySelector(".cursor").style.left = `${(100 * (time + 0.5)) / steps.length}%`;

  const held = tensors.filter(([first, last]) => first <= time && time <= last);
  const rows = held.slice(0, LARGEST_SHOWN).map(tensorRow);
  for (const [kind, label] of [["saved", "saved for backward"], ["scratch", "intermediate"]]) {
    const others = held.slice(LARGEST_SHOWN).filter((tensor) => tensor.at(-1) === (kind === "saved"));
    const bytes = others.reduce((sum, tensor) => sum + tensor[2], 0);
    if (others.length) rows.push(heldRow([`${others.length} more ${label}`], bytes, kind));
  }
  rows.push(heldRow(["inputs, outputs and constants"], fixed, "fixed"));
  rows.push(heldRow(["allocated, but not in use now"], Math.max(0, allocated - inUse)));
  rows.push(heldRow(["Allocated for a step"], allocated, "total"));
  document.querySelector("#held tbody").replaceChildren(...rows);
}

const withinStep = (time) => Math.max(0, Math.min(steps.length - 1, time));

function pin(time) {
  pinned = Number.isInteger(time) ? withinStep(time) : peak;
  showMoment(pinned);
}

function timeAt(event) {
  const { left, width } = chart.getBoundingClientRect();
  return withinStep(Math.floor(((event.clientX - left) / width) * steps.length));
}

chart?.addEventListener("pointermove", (event) => showMoment(timeAt(event)));
chart?.addEventListener("pointerleave", () => showMoment(pinned));
chart?.addEventListener("click", (event) => remember("replace", () => pin(timeAt(event))));
chart?.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Enter") return follow(new URLSearchParams({ node: commandAt(pinned).id }), chart);
  const page = Math.ceil(steps.length / 20);
  const moves = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -page, PageUp: page };
  const time = { Home: 0, End: steps.length - 1, p: peak, P: peak }[event.key] ?? pinned + moves[event.key];
  if (Number.isNaN(time)) return;
  event.preventDefault();
  remember("replace", () => pin(time));
});

