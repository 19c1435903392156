// Shows the frames that replay.py makes, keeps up with the server, and says whether what the page
// shows is the present.

const SERVER_TIMEOUT_MS = 8000; // after which a server that says nothing counts as gone
const RETRY_MS = 3000;
const REPLAY_TICK_MS = 160;
const REPLAY_TICKS = 150; // at most, for a whole study

const pageData = JSON.parse(byId("data").textContent);
const embeddedFiles = pageData.files; // null unless the page is an export

// The fields of the latest update, with all frames so far.
const study = {
  frames: [],
  presence: "live", // or "idle", "snapshot", or "lost" while the server doesn't answer
  lastHeard: pageData.made,
  serverError: "",
};
// What the user has chosen. A null step follows the study.
const view = { step: null, node: null, tab: "Result", kind: null, replayTimer: null };
const stateAtLastFrame = new Map();
// The nodes by id, and the study's own fields, at the step shown.
let nodes;
let studyFields;

function applyChanges(state, changes) {
  for (const [id, fields] of Object.entries(changes)) {
    state.set(id, { id, ...state.get(id), ...fields });
  }
}

// Returns all fields by node id or "study", after a frame or, for null, at present.
function stateAt(step) {
  if (step === null) {
    const present = new Map(stateAtLastFrame);
    applyChanges(present, study.now);
    return present;
  }
  const state = new Map();
  for (const frame of study.frames.slice(0, step + 1)) applyChanges(state, frame.changes);
  return state;
}

// Returns the state and the notice to show. What the page knows of itself comes before the study's.
function stateAndNotice() {
  if (view.step !== null) return { state: "replay", notice: null };
  const commands = [study.reopen];
  if (study.presence === "snapshot") {
    const text =
      `This is a copy from ${formatTime(pageData.made)}, when the study had not finished. ` +
      "It does not update. For the present:";
    return { state: "snapshot", notice: { text, commands } };
  }
  if (study.presence === "lost" && (study.live || study.serverError)) {
    const silence =
      `The server has not answered since ${formatTime(study.lastHeard)}, ` +
      "so the study may have gone on or stopped. For the present:";
    return { state: "disconnected", notice: { text: study.serverError || silence, commands } };
  }
  return { state: study.state, notice: study.notice };
}

function headerFigure(label, ...value) {
  return html("div", { class: "figure" }, html("div", { class: "label" }, label), ...value);
}

function headlineFigure({ basis, baseline, best, change }, standing) {
  if (!best) return headerFigure(basis, html("b", {}, baseline), " ", pill("baseline"));
  const badge = pill(standing, `${change}, ${standing}`);
  return headerFigure(basis, span("faint", `${baseline} → `), html("b", {}, best), " ", badge);
}

function meterFigure([label, used, limit, share]) {
  return headerFigure(
    label,
    html("b", {}, used),
    limit && span("faint", ` / ${limit}`),
    share !== null && html("div", { class: "bar", style: `--share: ${100 * share}%` }),
  );
}

function drawHeader() {
  const isPresent = view.step === null;
  const { state, notice } = stateAndNotice();
  document.body.dataset.presence = isPresent ? study.presence : "replay";
  byId("state").dataset.kind = state;
  redraw(byId("state"), state, () => [state]);
  byId("notice").hidden = !notice;
  redraw(byId("notice"), notice, () => {
    return notice ? [html("p", {}, withCode(notice.text)), notice.commands.map(command)] : [];
  });

  const standing = isPresent ? study.result.standing : studyFields.standing;
  const { basis, baseline, best } = studyFields;
  redraw(byId("headline"), [basis, baseline, best, standing], () => {
    return [headlineFigure(studyFields, standing)];
  });
  const meters = isPresent ? study.meters : studyFields.meters;
  redraw(byId("meters"), meters, () => meters.map(meterFigure));
}

function drawReplayControls() {
  const lastStep = study.frames.length - 1;
  const step = view.step ?? lastStep;
  const line = study.frames[step].line;
  const slider = byId("slider");
  slider.max = lastStep;
  slider.value = step;
  slider.setAttribute("aria-valuetext", line);
  byId("step").textContent = line;
  byId("step").title = line;
  byId("play").textContent = view.replayTimer ? "Pause" : "Replay";
}

function drawChart() {
  const splits = SPLITS.filter((split) => nodes.get("ROOT").ranges[split]);
  redraw(byId("legend"), [studyFields.axis, splits], () => [
    html("b", {}, studyFields.axis),
    splits.map((split) => span(`key ${split}`, split)),
  ]);

  // At present, scores change with a new frame, or in what has happened since the last.
  const latestScores = Object.values(study.now).map((fields) => fields.ranges);
  const moment = view.step ?? [study.frames.length, latestScores];
  const box = byId("chart");
  redraw(box, [moment, view.node, box.clientWidth, box.clientHeight], () => {
    return [scoresChart(nodes, studyFields, view.node, box.clientWidth, box.clientHeight)];
  });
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
  drawChart();
  drawTree();
  drawPanel();
}

function choose(id, tab = view.tab === "Result" ? "Node" : view.tab) {
  show({ node: id, tab });
  scrollToRow(id);
}

function chooseClickedNode(event) {
  const element = event.target.closest("[data-node]");
  if (element) choose(element.dataset.node);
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

function receive({ frames, ...fields }) {
  for (const frame of frames) applyChanges(stateAtLastFrame, frame.changes);
  Object.assign(study, fields);
  study.frames = study.frames.concat(frames);
  study.serverError = "";
  if (!study.live) study.presence = "idle";
  else study.presence = embeddedFiles ? "snapshot" : "live";
}

// Returns the server's answer, or null if there is none. An error that it reports is kept.
async function fetchJson(path) {
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(SERVER_TIMEOUT_MS) });
    if (response.status === 500) study.serverError = await response.text();
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

// The server waits before it answers, and so sets the pace.
async function followServer() {
  while (true) {
    const update = await fetchJson(`next/${study.frames.length}`);
    if (update) {
      receive(update);
      study.lastHeard = Date.now() / 1000;
      show();
    } else {
      study.presence = "lost";
      show();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

byId("chart").onclick = chooseClickedNode;
byId("rows").onmousedown = chooseClickedNode; // a row may be drawn anew before the button comes up
byId("rows").onscroll = drawRows;
byId("rows").onkeydown = chooseRowByKey;
byId("search").oninput = () => show();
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
if (!embeddedFiles) followServer();
