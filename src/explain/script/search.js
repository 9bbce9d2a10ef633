// Finding nodes. `docs/explain.md` lists the forms of a search.
const search = document.querySelector("input[type=search]");
// The compiled graph comes first, since the costs are there.
const searched = [...after.order, ...before.order];
let found = [];

const lower = (text) => (text ?? "").toLowerCase();
const hasOp = (node, op) => lower(node.op) === op || Boolean(node.commands?.some(([it]) => lower(it) === op));
const isInModule = (node, path) => `${lower(node.module)}.`.startsWith(`${path}.`);
// A compiled node also answers for the source nodes that were fused into it.
const withFused = (node) => [node, ...node.relatives.filter((it) => it.how === "fused").map((it) => it.node)];
const compiledWhere = (holds) => (node, wanted) => node.drawing === after && withFused(node).some((it) => holds(it, wanted));

const FIELDS = new Map([
  ["op", hasOp],
  ["module", compiledWhere(isInModule)],
  ["line", compiledWhere((node, line) => `/${lower(node.source)}`.endsWith(`/${line}`))],
  ["pass", (node, pass) => node.drawing === after && node.relatives.some((it) => it.pass === pass)],
  ["kernel", (node, number) => String(node.group?.kernel) === number],
]);

function rowText(node) {
  const results = () => node.results.map(([name, type]) => `%${name} ${type}`);
  return (node.rowText ??= lower([node.op, node.group?.ops, results()].flat().join(" ")));
}

function detailsText(node) {
  const { statement, source, module, unfused, commands, gaps } = node;
  const parts = () => [statement, source, module, unfused, commands, gaps.map((gap) => gap.reason)];
  return (node.detailsText ??= lower(parts().flat(2).join("\n")));
}

// The first test that finds anything decides: a whole op type, then a row's own text, then its details.
function testsFor(query) {
  const [, field, value] = query.match(/^(\w+):\s*(.*)$/) ?? [];
  if (FIELDS.has(field)) return [(node) => FIELDS.get(field)(node, value)];
  return [
    (node) => hasOp(node, query),
    (node) => rowText(node).includes(query),
    (node) => detailsText(node).includes(query),
  ];
}

function find() {
  const query = lower(search.value.trim());
  found = [];
  for (const test of query ? testsFor(query) : []) if (!found.length) found = searched.filter(test);
  matches = query ? new Set(found) : null;
}

function countMatches() {
  const position = found.indexOf(current);
  const count = position < 0 ? `${found.length} found` : `${position + 1} of ${found.length}`;
  const text = found.length ? `${count}; Enter for the next` : "no match";
  document.getElementById("matches").textContent = matches ? text : "";
}

search.addEventListener("input", () => {
  remember("replace", () => {
    find();
    select(found[0] ?? current);
  });
});
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !found.length) return;
  const position = found.indexOf(current);
  remember("replace", () => select(found.at(event.shiftKey ? Math.max(position, 0) - 1 : (position + 1) % found.length)));
});
showsOnlyMatches.addEventListener("change", () => remember("replace", redraw));
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
  search.select();
});

