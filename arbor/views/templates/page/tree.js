// Draws the tree of hypotheses, with the nodes that pass the filter and the search.

// In pixels.
const COLUMN_WIDTHS = { status: 104, dev: 86, gain: 140, other: 104, test: 86 }; // at least
const SCORE_DIGIT_WIDTH = 10;
const MIN_TITLE_WIDTH = 260; // with less room beside the columns, they go below the title

function matchingIds(kind, words) {
  const ofKind = [...nodes.values()].filter((node) => !kind || node.kind === kind);
  return new Set(ofKind.filter((node) => hasAllWords(node, words)).map((node) => node.id));
}

function withAncestors(matches) {
  const ids = new Set();
  for (const match of matches) {
    for (let id = match; id && !ids.has(id); id = nodes.get(id).parent) ids.add(id);
  }
  return ids;
}

// Returns a row for each matching node and its ancestors, with each parent before its children.
function outline(matches) {
  if (!matches.size) return [];
  const ids = withAncestors(matches);
  const childrenOf = new Map([...ids].map((id) => [id, []]));
  for (const node of nodes.values()) {
    if (node.parent && ids.has(node.id)) childrenOf.get(node.parent).push(node);
  }

  const outlineRows = [];
  const siblingNumber = (node) => Number(node.id.split(".").at(-1));
  function addRows(node, lines, linesBelow) {
    const children = childrenOf.get(node.id).sort((a, b) => siblingNumber(a) - siblingNumber(b));
    const bud = children.length ? "bud parent" : "bud";
    outlineRows.push({ node, lines: [...lines, bud], isMatch: matches.has(node.id) });
    for (const child of children) {
      const isLast = child === children.at(-1);
      if (isLast) addRows(child, [...linesBelow, "last"], [...linesBelow, "gap"]);
      else addRows(child, [...linesBelow, "twig"], [...linesBelow, "stem"]);
    }
  }
  addRows(nodes.get("ROOT"), [], []);
  return outlineRows;
}

// Returns a width at which no number in the column has to wrap.
function columnWidth({ key }, index) {
  const [, longest] = extent([...nodes.values()].map((node) => node.cells[index][0].length));
  return Math.max(COLUMN_WIDTHS[key], (longest + 1) * SCORE_DIGIT_WIDTH);
}

function drawColumns() {
  const tree = byId("tree");
  const { columns } = studyFields;
  const widths = [COLUMN_WIDTHS.status, ...columns.map(columnWidth)];
  const titleWidth = widths.reduce((rest, width) => rest - width, tree.clientWidth);
  tree.style.setProperty("--columns", widths.map((width) => `${width}px`).join(" "));
  tree.classList.toggle("stacked", titleWidth < MIN_TITLE_WIDTH);
  redraw(byId("heading"), columns, () => headingCells(columns));
}

function drawMatchCount(count, words) {
  let text = `${count} matches`;
  if (count === 0) text = "no match";
  if (count === 1) text = "1 match";
  redraw(byId("matches"), [text, words], () => [words.length > 0 && text]);

  const which = view.kind ? `No node with the status “${kindName(view.kind)}”` : "No node";
  const query = byId("search").value.trim();
  byId("no-rows").hidden = count > 0;
  byId("no-rows").textContent = query
    ? `${which} mentions “${query}”. The search leaves out diffs and transcripts.`
    : `${which}.`;
}

function drawTree() {
  const words = searchWords();
  const matches = matchingIds(view.kind, words);
  drawColumns();
  showRows(outline(matches));
  drawFilters();
  drawMatchCount(matches.size, words);
}

function filterButton(kind, count) {
  const isPressed = kind === view.kind;
  const attributes = {
    class: "pill",
    title: `Show only these: ${glossary.kinds[kind].meaning}`,
    "data-kind": kind,
    "data-key": kind,
    "aria-pressed": isPressed,
    onclick: () => show({ kind: isPressed ? null : kind }),
  };
  return html("button", attributes, `${count} ${kindName(kind)}`);
}

function drawFilters() {
  const counts = Object.fromEntries(Object.keys(glossary.kinds).map((kind) => [kind, 0]));
  for (const node of nodes.values()) {
    if (node.kind !== "baseline" && node.kind !== "direction") counts[node.kind]++;
  }
  const kinds = Object.keys(counts).filter((kind) => counts[kind] || kind === view.kind);
  redraw(byId("filters"), [counts, view.kind], () => {
    return kinds.map((kind) => filterButton(kind, counts[kind]));
  });
}

function chooseRowByKey(event) {
  const current = rowIndex(view.node);
  const { scrollTop, clientHeight } = byId("rows");
  const pageSize = Math.max(1, rowIndexAt(scrollTop + clientHeight) - rowIndexAt(scrollTop));
  const last = rows.length - 1;
  const targets = {
    ArrowDown: current + 1,
    ArrowUp: current - 1,
    PageDown: current + pageSize,
    PageUp: current - pageSize,
    Home: 0,
    End: last,
  };
  const target = targets[event.key];
  if (target === undefined) return;
  event.preventDefault();
  chooseRow(rows[Math.max(0, Math.min(last, target))].node.id);
}
