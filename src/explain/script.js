// Links the two drawings. Users' text is only ever read from attributes and written as text.
const graphs = [...document.querySelectorAll(".graph")];
const search = document.querySelector("input");

function select(row) {
  document.querySelectorAll(".chosen").forEach((element) => element.classList.remove("chosen"));
  document.getElementById("details").textContent = row.title;
  for (const graph of graphs) {
    const kin = [...graph.querySelectorAll("li")].filter((other) => other.dataset.origin === row.dataset.origin);
    for (const member of kin) {
      const arcs = graph.querySelectorAll(`[data-ends~="${member.id.split("-")[1]}"]`);
      [member, ...arcs].forEach((element) => element.classList.add("chosen"));
    }
    const shown = kin.includes(row) ? row : kin[0];
    const offset = shown ? shown.offsetTop - graph.scrollTop : 0;
    if (offset < 0 || offset > graph.clientHeight - shown?.offsetHeight) {
      graph.scrollTop = shown.offsetTop - graph.clientHeight / 2;
    }
  }
}

let matches = [];
let position = 0;

function showMatch() {
  const count = matches.length ? `${position + 1} of ${matches.length}; Enter for the next` : "no match";
  document.querySelector("output").textContent = search.value ? count : "";
  if (matches.length) select(matches[position]);
}

search.addEventListener("input", () => {
  const wanted = search.value.trim().toLowerCase();
  matches = [...document.querySelectorAll(".graph li")].filter((row) => wanted && row.title.toLowerCase().includes(wanted));
  position = 0;
  showMatch();
});
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !matches.length) return;
  position = (position + 1) % matches.length;
  showMatch();
});
document.addEventListener("click", (event) => {
  const row = event.target.closest(".graph li");
  if (row) select(row);
});

function followLink() {
  const row = document.getElementById(location.hash.slice(1));
  if (row?.matches(".graph li")) select(row);
}
addEventListener("hashchange", followLink);
followLink();
