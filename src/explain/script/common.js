// What the other scripts share. Users' text is only ever written as text.
const data = JSON.parse(document.getElementById("data").textContent);
const explorer = document.getElementById("explorer");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function readableBytes(bytes) {
  const [size, unit] = [[1e12, "TB"], [1e9, "GB"], [1e6, "MB"], [1e3, "kB"]].find(([size]) => bytes >= size) ?? [];
  return unit ? `${(bytes / size).toFixed(1)} ${unit}` : `${bytes} B`;
}

// An output is no value of the graph, so its name has no percent sign.
const nameOf = (node, result = 0) => (node.kind === "output" ? "" : "%") + (node.results[result]?.[0] ?? "_");

const linkTo = (node, result) => element("a", { href: `#node=${node.id}` }, nameOf(node, result));

