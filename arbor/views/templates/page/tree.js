// Draws the tree of hypotheses. Only the rows in sight are elements, so its size hardly matters.

const SPARE_ROWS = 20; // drawn above and below those in sight

// In pixels.
const MIN_ROW_HEIGHT = 30;
const COLUMN_WIDTH = 104;
const MIN_TITLE_WIDTH = 260; // with less room beside the columns, they go below the title

let rows = []; // each row's node, the classes of the lines that lead to it, and if it matches
// All rows are as tall as the tallest that has been drawn, so that no text is ever cut.
let rowHeight = MIN_ROW_HEIGHT;
let rowLayout = null; // what that height was measured for

const rowIndex = (id) => rows.findIndex((row) => row.node.id === id);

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

function setRowHeight(height) {
  const list = byId("rows");
  const rowsAbove = list.scrollTop / rowHeight;
  rowHeight = height;
  list.style.setProperty("--row-height", `${height}px`);
  list.scrollTop = rowsAbove * height;
}

function drawRows() {
  const list = byId("rows");
  const start = Math.max(0, Math.floor(list.scrollTop / rowHeight) - SPARE_ROWS);
  const count = Math.ceil(window.innerHeight / rowHeight) + 2 * SPARE_ROWS;
  const drawn = rows.slice(start, start + count);
  const { trunk, carried } = studyFields;
  const words = searchWords();
  redraw(byId("sheet"), [start, drawn, view.node, trunk, carried, words], () => {
    return drawn.map((row, index) => rowElement(row, start + index, words));
  });
  const tallest = Math.max(...[...byId("sheet").children].map((row) => row.offsetHeight));
  if (tallest > rowHeight) setRowHeight(tallest);

  const chosenRowId = `row-${view.node}`;
  if (byId(chosenRowId)) list.setAttribute("aria-activedescendant", chosenRowId);
  else list.removeAttribute("aria-activedescendant");
}

// Scrolls no further than it takes to bring a node's row into sight.
function scrollToRow(id) {
  const list = byId("rows");
  const index = rowIndex(id);
  if (index >= 0) {
    const top = index * rowHeight;
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + rowHeight - list.clientHeight));
  }
  drawRows();
}

// Returns the index of the chosen row if that is in sight, or else of the topmost.
function anchorIndex({ scrollTop, clientHeight }) {
  const chosen = rowIndex(view.node);
  const top = chosen * rowHeight;
  const isInSight = top > scrollTop - rowHeight && top < scrollTop + clientHeight;
  return isInSight ? chosen : Math.floor(scrollTop / rowHeight);
}

// Puts the columns beside the titles or below them, and lets the rows shrink if that has changed.
function layOutRows(words) {
  const tree = byId("tree");
  const { columns } = studyFields;
  const titleWidth = tree.clientWidth - (columns.length + 1) * COLUMN_WIDTH;
  tree.classList.toggle("stacked", titleWidth < MIN_TITLE_WIDTH);
  tree.style.setProperty("--column-width", `${COLUMN_WIDTH}px`);
  redraw(byId("heading"), columns, () => headingCells(columns));

  const layout = JSON.stringify([titleWidth, words]);
  if (layout !== rowLayout) setRowHeight(MIN_ROW_HEIGHT);
  rowLayout = layout;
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
  layOutRows(words);

  // New rows must leave the anchor where it is on the screen.
  const list = byId("rows");
  const scrollTop = list.scrollTop;
  const oldIndex = anchorIndex(list);
  const anchorId = rows[oldIndex]?.node.id;

  const matches = matchingIds(view.kind, words);
  rows = outline(matches);
  list.hidden = !rows.length;
  list.style.setProperty("--row-count", rows.length);
  const newIndex = rowIndex(anchorId);
  if (newIndex >= 0 && newIndex !== oldIndex) {
    list.scrollTop = scrollTop + (newIndex - oldIndex) * rowHeight;
  }
  drawRows();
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
  const pageSize = Math.floor(byId("rows").clientHeight / rowHeight);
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
  choose(rows[Math.max(0, Math.min(last, target))].node.id);
}
