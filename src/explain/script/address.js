// Keeps the selection, the search and the chart's cursor in the address, so that they can be shared and Back undoes them.
// Browsers refuse a page that changes its address too often, as a held key would.
const LEAST_PAUSE_MS = 350;
// For each entry of the history that a link has left, that link.
const departures = new Map();
let entries = 0;
let pending = null;
let lastWritten = -Infinity;

function stateNow(section) {
  const state = {
    node: current?.id,
    find: search.value,
    only: showsOnlyMatches.checked && 1,
    command: pinned !== peak && pinned + 1,
    section,
  };
  return new URLSearchParams(Object.entries(state).filter(([, value]) => value));
}

function write(method, state, entry) {
  clearTimeout(pending);
  [pending, lastWritten] = [null, performance.now()];
  try {
    history[method]({ entry }, "", `#${String(state).replaceAll("%3A", ":")}`);
  } catch (error) {
    // In a sandboxed frame, such as a notebook's, the page has no address of its own.
    if (error.name !== "SecurityError") throw error;
  }
}

const rewrite = () => write("replaceState", stateNow(), history.state?.entry);

// Makes a change, and records it as a new entry ("push") or in the present one ("replace").
function remember(how, change, section) {
  if (how === "push" && pending) rewrite();
  change();
  countMatches();
  const wait = lastWritten + LEAST_PAUSE_MS - performance.now();
  // The first change always gets an entry, so that Back does not leave the page.
  if (how === "push" || !history.state?.entry) write("pushState", stateNow(section), ++entries);
  else if (wait <= 0) rewrite();
  else pending ??= setTimeout(rewrite, wait);
}

function restore(state) {
  search.value = state.get("find") ?? "";
  showsOnlyMatches.checked = state.has("only");
  find();
  select(nodesById.get(state.get("node")) ?? found[0]);
  pin(state.has("command") ? state.get("command") - 1 : peak);
  countMatches();
}

// Scrolls to what a state is about, and gives it the focus.
function reveal(state) {
  const section = document.getElementById(state.get("section"));
  if (section?.matches("section, details")) {
    for (let fold = section.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    section.scrollIntoView();
    Object.assign(section, { tabIndex: -1 }).focus({ preventScroll: true });
  } else if (current || matches) {
    explorer.scrollIntoView({ block: "nearest" });
    (current?.drawing.box ?? search).focus({ preventScroll: true });
  } else if (state.has("command")) {
    chart?.focus();
  }
}

// Goes where a link leads. What the link does not mention stays as it is.
function follow(target, link) {
  const state = stateNow();
  if (target.has("find")) state.delete("node");
  target.forEach((value, key) => state.set(key, value));
  departures.set(history.state?.entry ?? 0, link);
  remember("push", () => restore(state), target.get("section"));
  reveal(state);
}

const addressed = () => new URLSearchParams(location.hash.slice(1));

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  follow(new URLSearchParams(link.getAttribute("href").slice(1)), link);
});

addEventListener("popstate", () => {
  clearTimeout(pending);
  pending = null;
  restore(addressed());
  const link = departures.get(history.state?.entry ?? 0);
  // An address that was typed has no state. For any other, the browser scrolls back to where the reader was.
  if (!history.state) start();
  else (link?.isConnected ? link : current?.drawing.box)?.focus({ preventScroll: true });
});

function start() {
  reveal(addressed());
  write("replaceState", addressed(), 0);
}

entries = history.length;
restore(addressed());
if (!history.state) start();
