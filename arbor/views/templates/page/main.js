// Draws the whole page, and answers what the user does.

const REPLAY_TICK_MS = 160;
const REPLAY_TICKS = 150; // at most, for a whole study

function drawReplayControls() {
  const lastStep = study.frames.length - 1;
  const step = view.step ?? lastStep;
  const line = study.frames[step].line;
  const slider = byId("slider");
  slider.max = lastStep;
  slider.value = step;
  slider.setAttribute("aria-valuetext", line);
  byId("step").textContent = line;
  byId("play").textContent = view.replayTimer ? "Pause" : "Replay";
}

// Keeps the chosen node and tab in the URL, so that they outlast a reload.
function writeUrl() {
  let hash = "#";
  if (view.node) hash += new URLSearchParams({ node: view.node, tab: view.tab });
  if (hash !== (location.hash || "#")) history.replaceState(null, "", hash);
}

function followUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const tab = parameters.get("tab");
  choose(parameters.get("node"), TABS.includes(tab) ? tab : "Node");
}

// Applies a change to the view, and draws the whole page.
function show(change = {}) {
  Object.assign(view, change);
  nodes = stateAt(view.step);
  studyFields = nodes.get("study");
  nodes.delete("study");
  writeUrl();
  drawHeader();
  drawReplayControls();
  drawCharts();
  drawTree();
  drawPanel();
}

function choose(id, tab = STUDY_TABS.includes(view.tab) ? "Node" : view.tab) {
  show({ node: id, tab });
  scrollToRow(id);
}

// On a narrow screen the panel rises over the tree, so the page scrolls the row clear of it.
function chooseRow(id) {
  choose(id);
  const panel = byId("detail");
  if (getComputedStyle(panel).position !== "fixed") return;
  const rowBottom = byId(`row-${id}`).getBoundingClientRect().bottom;
  window.scrollBy(0, Math.max(0, rowBottom - panel.getBoundingClientRect().top));
}

// Returns a handler that calls `action` with the id of the node under the pointer.
function onNode(action) {
  return (event) => {
    const element = event.target.closest("[data-node]");
    if (element) action(element.dataset.node);
  };
}

function lastNodeChangedAt(step) {
  const keys = Object.keys(study.frames[step]?.changes ?? {});
  return keys.findLast((key) => key !== "study" && key !== "ROOT");
}

// Shows a step of the replay. The last one is the present.
function seek(step) {
  const isAtEnd = step >= study.frames.length - 1;
  if (isAtEnd) stopReplay();
  show({ step: isAtEnd ? null : step });
  scrollToRow(nodes.has(view.node) ? view.node : lastNodeChangedAt(step));
}

function stopReplay() {
  clearInterval(view.replayTimer);
  view.replayTimer = null;
}

function toggleReplay() {
  if (view.replayTimer) {
    stopReplay();
    show();
    return;
  }
  const advance = () => seek(view.step + Math.ceil(study.frames.length / REPLAY_TICKS));
  view.replayTimer = setInterval(advance, REPLAY_TICK_MS);
  seek(view.step ?? 0);
}

byId("chart").onclick = onNode(choose);
byId("rows").onmousedown = onNode(chooseRow); // a row may be drawn anew before the button comes up
byId("rows").onscroll = () => drawRows();
byId("rows").onkeydown = chooseRowByKey;
byId("search").oninput = () => {
  show();
  byId("rows").scrollTop = 0;
};
byId("slider").oninput = () => seek(Number(byId("slider").value));
byId("close").onclick = () => show({ tab: "Result" });
byId("play").onclick = toggleReplay;
window.addEventListener("keydown", (event) => {
  if (event.key === "Escape") show({ node: null, tab: "Result" });
});
window.onhashchange = followUrl;
window.onresize = () => show();

receive(pageData.first);
followUrl();
if (!embeddedFiles) followServer(show);
