// Makes the tree's heading and rows. tree.js decides which rows are shown.

const kindName = (kind) => glossary.kinds[kind].name;

function explainedPill(kind, { name, meaning }) {
  return html("span", { class: "pill", "data-kind": kind, title: capitalised(meaning) }, name);
}

const kindPill = (kind) => explainedPill(kind, glossary.kinds[kind]);

// Returns the glossary's entries for what a node is, beside its status.
function tagsOf(node) {
  const tags = [];
  if (node.id === studyFields.trunk) tags.push(glossary.tags.trunk);
  if (node.id === studyFields.carried.at(-1)) tags.push(glossary.tags.tip);
  if (node.rival) tags.push(glossary.tags.rival);
  return tags;
}

function columnHeading({ name, meaning, key }) {
  return span(`cell ${key}`, html("b", {}, name), html("small", {}, meaning));
}

function headingCells(columns) {
  const status = { name: "Status", meaning: "", key: "status" };
  return [
    columnHeading({ name: "Node", meaning: "an idea, and the experiment that tests it", key: "node" }),
    span("cells", [status, ...columns].map(columnHeading)),
  ];
}

// A cell holds its column's name too, which shows where the rows are stacked and have no heading.
function scoreCell([text, note, tone], { name, key }) {
  if (!text) return span(`cell ${key} empty`);
  // The change, which gets the colour, is the gain's own text, and any other metric's note.
  const isGain = key === "gain";
  return span(
    `cell ${key}`,
    span("name", `${name} `),
    span(isGain ? tone : "", text),
    note && [" ", html("small", { class: isGain ? "faint" : tone }, note)],
  );
}

function excerptElement({ before, match, after }) {
  return html("small", { class: "excerpt" }, before, html("mark", {}, match), after);
}

function titleElement(node, excerpt) {
  return span(
    "words",
    node.parent && [span("id", node.id), " "],
    span("title", node.title),
    tagsOf(node).map((tag) => [" ", explainedPill("tag", tag)]),
    node.doing && [" ", html("small", { class: "doing" }, node.doing)],
    excerpt && excerptElement(excerpt),
  );
}

function rowElement({ node, lines, isMatch }, words) {
  const attributes = {
    class: isMatch ? "row" : "row context",
    id: `row-${node.id}`,
    role: "treeitem",
    "aria-level": lines.length,
    "aria-selected": node.id === view.node,
    "data-node": node.id,
    "data-kind": node.kind,
  };
  const branches = span("branches", lines.map((line) => span(line)));
  const status = span("cell status", kindPill(node.kind));
  const scores = node.cells.map((cell, column) => scoreCell(cell, studyFields.columns[column]));
  const title = titleElement(node, isMatch && matchExcerpt(node, words));
  return html("div", attributes, branches, title, span("cells", status, scores));
}
