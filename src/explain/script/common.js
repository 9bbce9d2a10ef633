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

// A group goes by its last result, and any other node by its first. An output is no value, and has no percent sign.
function nameOf(node, result = node.group ? node.results.length - 1 : 0) {
  return (node.kind === "output" ? "" : "%") + (node.results[result]?.[0] ?? "_");
}

const linkTo = (node, result) => element("a", { href: `#node=${node.id}` }, nameOf(node, result));

