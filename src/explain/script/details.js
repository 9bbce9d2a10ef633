// What the page says about the selected node.
const MOST_ITEMS = 24;
const HINT = "Select a node to see what it reads, what it costs, and what it became or came from. In a graph, the up and \
down keys move, and the left and right keys cross to the other graph.";
// For each relation, how a source node and a compiled node say it.
const RELATIONS = {
  origin: ["Compiled to", "Comes from"],
  fused: ["Fused into", "Fused with"],
  duplicate: ["Duplicate of", "Also stands for"],
  bypassed: ["Not needed; readers use", "Skips"],
};
const details = document.getElementById("details");

const faint = (text) => element("small", {}, text);
const described = (node) => [linkTo(node), " ", faint(node.op)];

// A term and its items, each a list of parts. Many items are folded away.
function fact(term, items) {
  if (!items.length) return [];
  const [first, others] = [items.slice(0, MOST_ITEMS), items.slice(MOST_ITEMS)];
  const list = element("ul", {}, ...first.map((parts) => element("li", {}, ...parts)));
  const rest = element("ul", {});
  others.forEach((parts) => rest.append(element("li", {}, ...parts)));
  const folded = others.length ? [element("details", {}, element("summary", {}, `${others.length} more`), rest)] : [];
  const definition = element("dd", {}, list, ...folded);
  definition.dataset.term = term;
  return [element("dt", {}, term), definition];
}

function flowFacts(node) {
  const read = ({ node: operand, result, parameter }) => [
    faint(node.group ? "" : `${parameter} `), linkTo(operand, result), " ", element("code", {}, operand.results[result][1]),
  ];
  const given = ([, type], result) => {
    const readers = new Set(node.readers.filter((it) => it.result === result).map((it) => it.node));
    const link = (reader) => [reader.kind === "output" ? "output " : "", linkTo(reader)];
    const readBy = element("span", {}, readers.size ? "" : faint(" not read"));
    [...readers].forEach((reader, position) => readBy.append(position ? ", " : " read by ", ...link(reader)));
    return [element("b", {}, nameOf(node, result)), " ", element("code", {}, type), readBy];
  };
  const results = node.kind === "output" ? [] : node.results;
  return [...fact("Reads", node.operands.map(read)), ...fact("Gives", results.map(given))];
}

function provenanceFacts(node) {
  const isSource = node.drawing === before;
  if (isSource && !node.relatives.length) return fact("Removed", [["no output of the compiled graph needs it"]]);
  const other = isSource ? "compiled" : "source";
  return Object.entries(RELATIONS).flatMap(([how, terms]) => {
    const item = (it) => [faint(`${other} `), ...described(it.node), it.pass ? ` by ${it.pass}` : ""];
    return fact(terms[isSource ? 0 : 1], node.relatives.filter((it) => it.how === how).map(item));
  });
}

function costFacts(node) {
  const { commands = [], group } = node;
  const number = group?.kernel;
  const kernel = number && element("a", { href: `#section=kernel-${number}` }, `Text of kernel ${number}`);
  const body = group && element("details", {}, element("summary", {}, group.ops), element("pre", {}, group.body));
  return [
    ...fact("Cost", commands.map(([op, note]) => [`${op} ${note}`])),
    ...fact("Kernel", [kernel, body].filter(Boolean).map((part) => [part])),
  ];
}

function missedFusionFacts({ gaps, unfused }) {
  return [
    ...fact("Attention", unfused ? [[`not fused, because ${unfused}`]] : []),
    ...fact("Not fused with", gaps.map((gap) => [...described(gap.node), `: ${gap.reason}`])),
  ];
}

function describe(node) {
  details.scrollTop = 0;
  if (!node) return details.replaceChildren(faint(HINT));
  const graph = node.drawing === before ? "Source graph" : "Compiled graph";
  const place = [graph, node.stage, node.module && `in ${node.module}`, node.source && `at ${node.source}`];
  const columns = [[...costFacts(node), ...provenanceFacts(node), ...missedFusionFacts(node)], flowFacts(node)];
  details.replaceChildren(
    element("pre", {}, node.statement),
    element("p", {}, faint(place.filter(Boolean).join(", "))),
    element("div", { className: "pair" }, ...columns.map((facts) => element("dl", {}, ...facts))),
  );
}

