// Holds what the page knows: the frames that replay.py makes, and how fresh they are.

const SERVER_TIMEOUT_MS = 8000; // after which a server that says nothing counts as gone
const RETRY_MS = 3000;

const pageData = JSON.parse(byId("data").textContent);
const embeddedFiles = pageData.files; // null unless the page is an export
const glossary = pageData.glossary;

// The fields of the latest update, with all frames so far.
const study = { frames: [] };
const connection = {
  status: embeddedFiles ? "saved" : "open", // or "lost", while the server doesn't answer
  lastHeard: pageData.made,
  error: "", // what the server reported in place of an update
};
const stateAtLastFrame = new Map();

// What the user has chosen. A null step is the latest, and follows the study.
const view = { step: null, node: null, tab: "Result", kind: null, replayTimer: null };
// The nodes by id, and the study's own fields, at the step shown.
let nodes;
let studyFields;

function applyChanges(state, changes) {
  for (const [id, fields] of Object.entries(changes)) {
    state.set(id, { id, ...state.get(id), ...fields });
  }
}

// Returns all fields by node id or "study", after a frame or, for null, at the latest update.
function stateAt(step) {
  if (step === null) return latestState();
  const state = new Map();
  for (const frame of study.frames.slice(0, step + 1)) applyChanges(state, frame.changes);
  return state;
}

function latestState() {
  const state = new Map(stateAtLastFrame);
  applyChanges(state, study.now);
  if (connection.status !== "open") forgetWhatRuns(state);
  return state;
}

// Without a server, the page can't know that anything is still running.
function forgetWhatRuns(state) {
  for (const node of state.values()) {
    if (node.kind !== "running") continue;
    const labels = node.labels.filter((label) => label !== "Now");
    state.set(node.id, { ...node, kind: "unfinished", doing: "", labels });
  }
}

function receive({ frames, ...fields }) {
  for (const frame of frames) applyChanges(stateAtLastFrame, frame.changes);
  Object.assign(study, fields);
  study.frames = study.frames.concat(frames);
}

// Returns the server's answer as { data }, or else { error } with what it reported, if anything.
async function askServer(path) {
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(SERVER_TIMEOUT_MS) });
    if (response.ok) return { data: await response.json() };
    return { error: response.status === 500 ? await response.text() : "" };
  } catch {
    return { error: "" };
  }
}

// Calls `onChange` after each answer or failure. The server waits, and so sets the pace.
async function followServer(onChange) {
  while (true) {
    const { data, error } = await askServer(`next/${study.frames.length}`);
    if (data) {
      receive(data);
      Object.assign(connection, { status: "open", lastHeard: Date.now() / 1000, error: "" });
      onChange();
    } else {
      Object.assign(connection, { status: "lost", error });
      onChange();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}
