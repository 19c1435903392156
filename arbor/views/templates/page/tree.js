// Draws the tree of hypotheses. Only the rows in sight are elements, so its size hardly matters.

const ROW_HEIGHT = 29; // pixels, as in page.css
const SPARE_ROWS = 20; // drawn above and below those in sight
const BADGED_KINDS = ["failed", "pruned", "merged", "carried", "held"];

let rows = []; // each row's node, and the classes of the lines that lead to it

const rowIndex = (id) => rows.findIndex((row) => row.node.id === id);

// Whether the page shows the present of a study that is not known to be running.
const isIdle = () => view.step === null && study.presence !== "live";

function matchesFilter(node, kind, query) {
  if (kind && node.kind !== kind) return false;
  if (!query) return true;
  return [node.id, node.Hypothesis, node.Insight].join(" ").toLowerCase().includes(query);
}

// Returns the ids of the nodes that pass the filter, and of their ancestors.
function visibleIds(nodes, kind, query) {
  const ids = new Set(["ROOT"]);
  for (const node of nodes.values()) {
    if (!matchesFilter(node, kind, query)) continue;
    for (let id = node.id; !ids.has(id); id = nodes.get(id).parent) ids.add(id);
  }
  return ids;
}

// Returns a row for each visible node, with each parent before its children.
function outline(nodes, kind, query) {
  const ids = visibleIds(nodes, kind, query);
  const childrenOf = new Map([...ids].map((id) => [id, []]));
  for (const node of nodes.values()) {
    if (node.parent && ids.has(node.id)) childrenOf.get(node.parent).push(node);
  }

  const outlineRows = [];
  const siblingNumber = (node) => Number(node.id.split(".").at(-1));
  function addRows(node, lines, linesBelow) {
    const children = childrenOf.get(node.id).sort((a, b) => siblingNumber(a) - siblingNumber(b));
    outlineRows.push({ node, lines: [...lines, children.length ? "bud parent" : "bud"] });
    for (const child of children) {
      const isLast = child === children.at(-1);
      if (isLast) addRows(child, [...linesBelow, "last"], [...linesBelow, "gap"]);
      else addRows(child, [...linesBelow, "twig"], [...linesBelow, "stem"]);
    }
  }
  addRows(nodes.get("ROOT"), [], []);
  return outlineRows;
}

function badges({ id, kind, refused, rival, doing }) {
  const pills = [];
  if (rival) pills.push(pill("rival"));
  if (id === studyFields.trunk) pills.push(pill("merged", "trunk"));
  else if (BADGED_KINDS.includes(kind)) pills.push(pill(kind));
  if (kind === "done" && refused) pills.push(pill(kind, "refused"));
  if (kind === "running") pills.push(span("pill doing", isIdle() ? `was ${doing}` : doing));
  return pills;
}

function rowElement({ node, lines }, index) {
  const attributes = {
    class: "row",
    id: `row-${node.id}`,
    role: "treeitem",
    "aria-level": lines.length,
    "aria-selected": node.id === view.node,
    "data-node": node.id,
    "data-kind": node.kind,
    style: `top: ${index * ROW_HEIGHT}px`,
  };
  const hypothesis = html(
    "span",
    { title: node.title },
    lines.map((line) => span(line)),
    span("id", node.parent && node.id),
    span("title", node.title),
    badges(node),
  );
  const gain = span(node.gain.startsWith("+") ? "good" : "faint", node.gain);
  return html("div", attributes, hypothesis, span("", node.dev), gain, span("", node.test));
}

function drawRows() {
  const list = byId("rows");
  const start = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  const count = Math.ceil(list.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
  const drawn = rows.slice(start, start + count);
  redraw(byId("sheet"), [start, drawn, view.node, studyFields.trunk, isIdle()], () => {
    return drawn.map((row, index) => rowElement(row, start + index));
  });

  const chosenRowId = `row-${view.node}`;
  if (byId(chosenRowId)) list.setAttribute("aria-activedescendant", chosenRowId);
  else list.removeAttribute("aria-activedescendant");
}

// Scrolls no further than it takes to bring a node's row into sight.
function scrollToRow(id) {
  const list = byId("rows");
  const index = rowIndex(id);
  if (index >= 0) {
    const top = index * ROW_HEIGHT;
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  }
  drawRows();
}

// Returns the index of the chosen row if that is in sight, or else of the topmost.
function anchorIndex({ scrollTop, clientHeight }) {
  const chosen = rowIndex(view.node);
  const top = chosen * ROW_HEIGHT;
  const isInSight = top > scrollTop - ROW_HEIGHT && top < scrollTop + clientHeight;
  return isInSight ? chosen : Math.floor(scrollTop / ROW_HEIGHT);
}

function drawTree() {
  // New rows must leave the anchor where it is on the screen.
  const list = byId("rows");
  const scrollTop = list.scrollTop;
  const oldIndex = anchorIndex(list);
  const anchorId = rows[oldIndex]?.node.id;

  rows = outline(nodes, view.kind, byId("search").value.trim().toLowerCase());
  byId("sheet").style.height = `${rows.length * ROW_HEIGHT}px`;
  const newIndex = rowIndex(anchorId);
  if (newIndex >= 0 && newIndex !== oldIndex) {
    list.scrollTop = scrollTop + (newIndex - oldIndex) * ROW_HEIGHT;
  }
  drawRows();
  drawFilters();
}

function filterButton(kind, count) {
  const isPressed = kind === view.kind;
  const name = kind === "running" && isIdle() ? "unfinished" : KIND_NAMES[kind];
  const attributes = {
    class: "pill",
    "data-kind": kind,
    "data-key": kind,
    "aria-pressed": isPressed,
    onclick: () => show({ kind: isPressed ? null : kind }),
  };
  return html("button", attributes, `${count} ${name}`);
}

function drawFilters() {
  const counts = Object.fromEntries(Object.keys(KIND_NAMES).map((kind) => [kind, 0]));
  for (const node of nodes.values()) {
    if (node.kind in counts) counts[node.kind]++;
  }
  const kinds = Object.keys(counts).filter((kind) => counts[kind] || kind === view.kind);
  redraw(byId("filters"), [counts, view.kind, isIdle()], () => {
    return kinds.map((kind) => filterButton(kind, counts[kind]));
  });
}

function chooseRowByKey(event) {
  const current = rowIndex(view.node);
  const pageSize = Math.floor(byId("rows").clientHeight / ROW_HEIGHT);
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
