// Keeps only the tree's rows that are in sight as elements, so that its size hardly matters.
// A row is as tall as its text needs. One that has never been drawn has a guessed height.

const SPARE_ROWS = 20; // drawn above and below those in sight
const LEAST_ROW_HEIGHT = 30; // pixels, as in tree.css

let rows = []; // each row's node, the classes of the lines that lead to it, and if it matches
let rowTops = [0]; // in pixels, with the bottom of the last row at the end
const rowHeights = new Map(); // by node id, as last measured

const rowIndex = (id) => rows.findIndex((row) => row.node.id === id);
const rowIndexAt = (pixel) => Math.max(0, rowTops.findLastIndex((top) => top <= pixel));

function placeRows() {
  rowTops = [0];
  for (const { node } of rows) {
    rowTops.push(rowTops.at(-1) + (rowHeights.get(node.id) ?? LEAST_ROW_HEIGHT));
  }
  byId("sheet").style.height = `${rowTops.at(-1)}px`;
}

// Returns the row that must stay where it is: the chosen one if it is in sight, or else the topmost.
function currentAnchor() {
  const { scrollTop, clientHeight } = byId("rows");
  const topmost = rowIndexAt(scrollTop);
  const chosen = rowIndex(view.node);
  const isInSight = chosen >= topmost && rowTops[chosen] < scrollTop + clientHeight;
  const index = isInSight ? chosen : topmost;
  return { id: rows[index]?.node.id, offset: rowTops[index] - scrollTop };
}

function scrollBackTo({ id, offset }) {
  const list = byId("rows");
  const index = rowIndex(id);
  if (index < 0) return;
  const scrollTop = rowTops[index] - offset;
  // Setting it needlessly would stop a smooth scroll.
  if (Math.abs(scrollTop - list.scrollTop) >= 1) list.scrollTop = scrollTop;
}

// Draws the rows in sight, and corrects the guesses at their heights.
function drawRows(anchor = currentAnchor()) {
  const list = byId("rows");
  const sheet = byId("sheet");
  const start = Math.max(0, rowIndexAt(list.scrollTop) - SPARE_ROWS);
  const count = Math.ceil(window.innerHeight / LEAST_ROW_HEIGHT) + 2 * SPARE_ROWS;
  const drawn = rows.slice(start, start + count);
  const words = searchWords();
  redraw(sheet, [drawn, view.node, studyFields.trunk, studyFields.carried, words], () => {
    return drawn.map((row) => rowElement(row, words));
  });

  for (const element of sheet.children) {
    rowHeights.set(element.dataset.node, element.getBoundingClientRect().height);
  }
  sheet.style.paddingTop = `${rowTops[start]}px`;
  placeRows();
  scrollBackTo(anchor);

  const chosenRowId = `row-${view.node}`;
  if (byId(chosenRowId)) list.setAttribute("aria-activedescendant", chosenRowId);
  else list.removeAttribute("aria-activedescendant");
}

// Replaces the rows, and leaves what the user is looking at where it is on the screen.
function showRows(newRows) {
  const anchor = currentAnchor();
  rows = newRows;
  byId("rows").hidden = !rows.length;
  placeRows();
  scrollBackTo(anchor);
  drawRows(anchor);
}

// Scrolls no further than it takes to bring a node's row into sight.
function scrollToRow(id) {
  const list = byId("rows");
  const index = rowIndex(id);
  if (index < 0) return;
  // The first pass goes by guessed heights, and the second by those that it measured.
  for (let pass = 0; pass < 2; pass++) {
    const least = rowTops[index + 1] - list.clientHeight;
    list.scrollTop = Math.min(rowTops[index], Math.max(list.scrollTop, least));
    drawRows();
  }
}
