// The list of functions, the selection that joins the panes, and the keys.
// The address holds all state: `#3` is a function, and `#3/L12` a line of its source. `I` in place
// of `L` counts instructions, and `B` blocks.

const { title, version, functions } = JSON.parse(byId("index").textContent);
const stored = document.querySelectorAll("script.panes");
const panes = { L: new CodePane("source"), I: new CodePane("assembly"), B: new GraphPane("graph") };
const NO_GRAPH = { frame: [0, 0, 0, 0], size: [0, 0], nodes: [], edges: [] };
const LISTED_FACTS = 3;
// Instances of a template differ only late in their names, so a longer name gets three lines.
const NAME_COLUMNS = 28;
let shown = { number: null };

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const statuses = it => [it.status, it.verdict].filter(Boolean);
const badges = it => statuses(it).map(word => element("span", `status ${word}`, word));

const entries = functions.map((it, number) => {
  const figures = it.facts.slice(0, LISTED_FACTS).map(([name, value]) => `${value} ${name}`.trim());
  const entry = element("a", it.name.length > NAME_COLUMNS ? "long" : "", element("b", "", it.name), element("small", "", figures.join(" · ")),
    element("small", "", ...badges(it)));
  Object.assign(entry, { id: `function-${number}`, href: `#${number + 1}`, title: it.name, tabIndex: -1 });
  entry.setAttribute("role", "option");
  byId("functions").append(entry);
  return entry;
});

function search() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const matching = functions.filter((it, number) => {
    const text = [it.signature, it.symbol, ...statuses(it)].join(" ").toLowerCase();
    return !(entries[number].hidden = !words.every(word => text.includes(word)));
  });
  byId("functions").scrollTop = 0;
  const total = counted(functions.length, "function");
  const flaws = ["partial", "failed", "differs"]
    .map(word => [matching.filter(it => statuses(it).includes(word)).length, word])
    .filter(([count]) => count > 0)
    .map(flaw => flaw.join(" "));
  byId("count").textContent =
    [matching.length === functions.length ? total : `${matching.length} of ${total}`, ...flaws].join(", ");
}

async function read(script) {
  if (script.type === "application/json") return JSON.parse(script.textContent);
  const letters = atob(script.textContent);
  const bytes = new Uint8Array(letters.length).map((_, index) => letters.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function show(number, { language, source, links, notation, rows, graph }) {
  const it = functions[number];
  entries[shown.number]?.setAttribute("aria-selected", false);
  entries[number].setAttribute("aria-selected", true);
  entries[number].scrollIntoView({ block: "nearest" });
  byId("functions").setAttribute("aria-activedescendant", entries[number].id);
  shown = { number, rows, links: new Map(links) };
  byId("signature").textContent = it.signature;
  byId("facts").replaceChildren(...badges(it),
    ...it.facts.map(([name, value]) => element("span", "", element("b", "", value), ` ${name}`)));
  byId("notes").replaceChildren(...it.notes.map(note => element("li", "", note)));
  byId("language").textContent = language || "Source";
  byId("notation").textContent = notation || "Assembly";
  byId("flow").textContent = graph ? counted(graph.nodes.length, "block") : "Too many blocks to draw";
  panes.L.show(source.split("\n").slice(0, -1).map((text, at) => ({ place: `${at + 1}`, text })), C);
  const isFirst = (block, at) => at > 1 && block !== rows[at - 1][2];
  panes.I.show(rows.map(([place, text, block], at) => ({ place, text, isFirst: isFirst(block, at) })),
    GRAMMARS[notation]);
  panes.B.show(graph ?? NO_GRAPH, count => (notation === "IR" ? counted(count, "op") : `${count} instr.`));
}

// Lights what belongs to one item of one pane.
function select(kind, index) {
  const { rows, links } = shown;
  const rowsIn = blocks => [...rows.keys()].filter(row => blocks.has(rows[row][2]));
  const lit = new Set({
    L: () => links.get(index),
    I: () => [index],
    B: () => rowsIn(new Set([index])),
  }[kind]?.());
  const lines = kind === "L" ? [index] : [...links.keys()].filter(line => links.get(line).some(row => lit.has(row)));
  const blocks = new Set(kind === "B" ? [index] : [...lit].map(row => rows[row][2]).filter(it => it !== null));
  const own = wanted => (kind === wanted ? index : null);
  panes.L.mark(lines, [], own("L"));
  panes.I.mark([...lit], rowsIn(blocks), own("I"));
  panes.B.mark([...blocks].filter(block => block < panes.B.count), [], own("B"));
  Object.values(panes).forEach(pane => pane.reveal());
  const hints = {
    L: lit.size ? `${counted(lit.size, "instruction")} in ${counted(blocks.size, "block")}` : "No instruction of its own",
    I: lines.length ? `Part of ${counted(lines.length, "line")}` : "Folded into other code, or not needed",
    B: `${counted(lit.size, "instruction")}, ${counted(lines.length, "line")}`,
  };
  byId("hint").textContent = hints[kind] ?? "";
}

function wanted() {
  const [, number = 1, kind, item] = location.hash.match(/^#(\d+)(?:\/([LIB])(\d+))?$/) ?? [];
  return { number: entries[number - 1] ? number - 1 : 0, kind, index: item - 1 };
}

async function follow() {
  const { number } = wanted();
  if (number !== shown.number) {
    const data = await read(stored[number]);
    // The address may have moved on meanwhile.
    if (number !== wanted().number) return;
    Object.values(panes).forEach(pane => pane.mark([], [], null));
    show(number, data);
  }
  const { kind, index } = wanted();
  select(index >= 0 && index < panes[kind]?.count ? kind : null, index);
}

// Small moves stay out of the history.
function go(number, kind, index) {
  history.replaceState(null, "", `#${number + 1}${kind ? `/${kind}${index + 1}` : ""}`);
  follow();
}

const clamped = (index, count) => Math.max(0, Math.min(count - 1, index));

function moveFunction(steps) {
  const visible = [...entries.keys()].filter(number => !entries[number].hidden);
  if (visible.length > 0) go(visible[clamped(visible.indexOf(wanted().number) + steps, visible.length)]);
}

function moveItem(steps) {
  const [kind, pane] = Object.entries(panes).find(([, it]) => it.box === document.activeElement) ?? [];
  if (!pane) return moveFunction(steps);
  const lit = [...pane.lit].sort((a, b) => a - b);
  const next = pane.selected === null && lit.length > 0 && Math.abs(steps) === 1 ? lit[0] : (pane.selected ?? -1) + steps;
  if (pane.count > 0) go(shown.number, kind, clamped(next, pane.count));
}

function movePane(steps) {
  const boxes = [byId("functions"), ...Object.values(panes).map(pane => pane.box)];
  boxes[clamped(Math.max(0, boxes.indexOf(document.activeElement)) + steps, boxes.length)].focus();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

const KEYS = {
  "/": () => byId("search").focus(),
  "[": () => moveFunction(-1),
  "]": () => moveFunction(1),
  t: switchTheme,
  Escape: () => go(shown.number),
  ArrowLeft: () => movePane(-1),
  ArrowRight: () => movePane(1),
  ArrowUp: () => moveItem(-1),
  ArrowDown: () => moveItem(1),
  PageUp: () => moveItem(-25),
  PageDown: () => moveItem(25),
  Home: () => moveItem(-Infinity),
  End: () => moveItem(Infinity),
};
const SEARCH_KEYS = {
  ArrowUp: KEYS.ArrowUp,
  ArrowDown: KEYS.ArrowDown,
  Enter() {
    moveFunction(0);
    byId("functions").focus();
  },
  Escape() {
    byId("search").value = "";
    search();
    byId("functions").focus();
  },
};

addEventListener("keydown", event => {
  const action = (event.target === byId("search") ? SEARCH_KEYS : KEYS)[event.key];
  const isShortcut = event.metaKey || event.ctrlKey !== event.altKey || (event.shiftKey && event.key.length > 1);
  if (!action || isShortcut) return;
  event.preventDefault();
  action();
});
for (const [kind, pane] of Object.entries(panes)) {
  pane.box.addEventListener("click", event => {
    const item = event.target.closest("[data-index]");
    if (item) go(shown.number, kind, Number(item.dataset.index));
  });
}
addEventListener("hashchange", follow);
byId("search").addEventListener("input", search);
byId("theme").addEventListener("click", switchTheme);
byId("title").textContent = title;
byId("version").textContent = `unkern ${version}`;
document.title = `${title} · unkern`;
search();
follow();
