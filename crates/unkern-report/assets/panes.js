// The panes of one function. Each holds items that can be lit and selected.

const byId = id => document.getElementById(id);
const ROW_HEIGHT = 19;
const CHUNK_ROWS = 100;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const grammar = kinds =>
  new RegExp(Object.entries(kinds).map(([kind, pattern]) => `(?<${kind}>${pattern.source})`).join("|"), "g");
const STRING = /"(?:[^"\\]|\\.)*"/;
const NUMBER = /\b\d[\w.]*/;
const C = grammar({
  comment: /\/\/.*/,
  string: STRING,
  keyword: /^#\w+|\b(?:if|else|for|while|do|switch|case|default|break|continue|goto|return|sizeof|static|extern|const|volatile|restrict|struct|union|typedef|true|false|__(?:kernel|global|local|constant|private|attribute__))\b/,
  type: /\b(?:void|bool|unsigned|signed|\w+_t|(?:u?(?:char|short|int|long)|half|float|double)\d*)\b/,
  call: /\b[A-Za-z_]\w*(?=\()/,
  number: NUMBER,
});
const GRAMMARS = {
  Assembly: grammar({
    label: /^.*:$/,
    register: /\b(?:[vsarpqcm]\d+(?::\d+)?\b|[vsa]\[\d+:\d+\]|(?:vcc|exec|scc|ttmp)\w*)/,
    operation: /^[a-z]\w+(?= [^=]|$)|\b[a-z]\w*(?=\()|\b(?:jumpr?|callr?|if)\b/,
    number: NUMBER,
  }),
  IR: grammar({
    label: /^[^\s(]+(?=\(|:$)/,
    comment: /@(?:0x|").*/,
    string: STRING,
    register: /%\d+/,
    operation: /(?<=^ {4}|= )[a-z]\w*/,
    number: NUMBER,
  }),
};

function highlighted(text, tokens) {
  const parts = [];
  let done = 0;
  for (const match of text.matchAll(tokens)) {
    const kind = Object.keys(match.groups).find(name => match.groups[name] !== undefined);
    parts.push(text.slice(done, match.index), element("span", kind, match[0]));
    done = match.index + match[0].length;
  }
  return [...parts, text.slice(done)];
}

class Pane {
  constructor(id) {
    this.box = byId(id);
    this.count = 0;
    this.mark([], [], null);
  }

  // Lights some items, tints others, and selects at most one.
  mark(lit, near, selected) {
    Object.assign(this, { lit: new Set(lit), near: new Set(near), selected });
    this.box.querySelectorAll(".lit, .near").forEach(item => item.dataset.index && this.paint(item));
    for (const index of [...lit, ...near]) if (this.items?.[index]) this.paint(this.items[index]);
    if (selected === null) this.box.removeAttribute("aria-activedescendant");
    else this.box.setAttribute("aria-activedescendant", `${this.box.id}-${selected}`);
  }

  adopt(item, index) {
    item.id = `${this.box.id}-${index}`;
    item.dataset.index = index;
    item.setAttribute("role", "option");
    this.paint(item);
    return (this.items[index] = item);
  }

  paint(item) {
    const index = Number(item.dataset.index);
    item.classList.toggle("lit", this.lit.has(index));
    item.classList.toggle("near", this.near.has(index));
    item.setAttribute("aria-selected", index === this.selected);
  }

  // Scrolls to the selected item, or else to where most of the lit ones fit, unless as many are in view.
  reveal() {
    const wanted = this.selected === null ? [...this.lit] : [this.selected];
    const spans = wanted.map(index => this.extent(index)).map(([top, height]) => [top, top + height]);
    spans.sort((a, b) => a[0] - b[0]);
    const { scrollTop, clientHeight } = this.box;
    let most = spans.filter(([top, bottom]) => top >= scrollTop && bottom <= scrollTop + clientHeight).length;
    let [first, best] = [0, null];
    spans.forEach(([, bottom], last) => {
      while (first < last && bottom - spans[first][0] > clientHeight) first++;
      if (last - first >= most) [most, best] = [last - first + 1, (spans[first][0] + bottom - clientHeight) / 2];
    });
    if (best !== null) this.box.scrollTop = best;
  }
}

// Rows are made only once they are near the view, so a function of any length opens at once.
class CodePane extends Pane {
  show(rows, tokens) {
    Object.assign(this, { count: rows.length, items: [] });
    const longest = part => rows.reduce((most, row) => Math.max(most, row[part].length), 0);
    this.box.style.setProperty("--margin", longest("place"));
    this.box.style.setProperty("--columns", longest("text"));
    const chunks = Array.from({ length: Math.ceil(rows.length / CHUNK_ROWS) }, (_, number) => {
      const chunk = element("div", "chunk");
      chunk.style.height = `${Math.min(CHUNK_ROWS, rows.length - number * CHUNK_ROWS) * ROW_HEIGHT}px`;
      return chunk;
    });
    const fill = number => {
      if (!chunks[number] || chunks[number].hasChildNodes()) return;
      rows.slice(number * CHUNK_ROWS, (number + 1) * CHUNK_ROWS).forEach(({ place, text, isFirst }, at) => {
        const row = element("div", isFirst ? "row first" : "row", ...highlighted(text, tokens));
        row.dataset.place = place;
        chunks[number].append(this.adopt(row, number * CHUNK_ROWS + at));
      });
    };
    this.box.onscroll = () => {
      const [first, last] = [0, innerHeight].map(y => (this.box.scrollTop + y) / ROW_HEIGHT / CHUNK_ROWS);
      for (let number = Math.floor(first) - 1; number < last + 2; number++) fill(number);
    };
    this.box.replaceChildren(...chunks);
    this.box.scrollTo(0, 0);
    this.box.onscroll();
  }

  extent(index) {
    return [index * ROW_HEIGHT, ROW_HEIGHT + 6];
  }
}

class GraphPane extends Pane {
  show(graph, size) {
    const { frame, size: [width, height], nodes, edges } = (this.graph = graph);
    Object.assign(this, { count: nodes.length, items: [] });
    const svg = this.box.querySelector("svg");
    svg.setAttribute("viewBox", frame.join(" "));
    svg.setAttribute("width", frame[2]);
    svg.setAttribute("height", frame[3]);
    this.edges = edges.map(edge => shape("path", { class: edge.back ? "edge back" : "edge", d: edge.path }));
    const drawing = document.createDocumentFragment();
    this.edges.forEach(edge => drawing.append(edge));
    nodes.forEach(({ x, y, label, rows }, index) => {
      const node = shape("g", { class: "node", transform: `translate(${x} ${y})` },
        shape("rect", { x: -width / 2, width, height, rx: 6 }),
        shape("text", { y: 17 }, label),
        shape("text", { y: 30 }, size(rows)));
      drawing.append(this.adopt(node, index));
    });
    byId("drawing").replaceChildren(drawing);
    this.box.scrollTo(-frame[0] - this.box.clientWidth / 2, 0);
  }

  mark(lit, near, selected) {
    super.mark(lit, near, selected);
    this.edges?.forEach((edge, index) => edge.classList.toggle("lit", this.lit.has(this.graph.edges[index].from)));
  }

  extent(index) {
    return [this.graph.nodes[index].y - this.graph.frame[1], this.graph.size[1]];
  }
}
