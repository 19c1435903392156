// Draws the panel beside the tree: the study's result, one node, or the legend.

const STUDY_TABS = ["Result", "Legend"]; // those that need no node
const TABS = ["Result", "Node", "Diff", "Transcript", "Plots", "Legend"];
const DIFF_CLASSES = [
  [/^(diff|\+\+\+|---) /, "file"],
  [/^@@/, "hunk"],
  [/^\+/, "added"],
  [/^-/, "removed"],
];
const PANEL_PADDING = 36; // pixels, as in panel.css

// What the panel is about. An answer that comes for an earlier subject is dropped.
let subject = { key: null, loaded: false };
let lastPlots = { runs: null, answer: null };

function scorerPicture(url) {
  if (!url) return null;
  return html("img", { src: url, alt: "What the scorer drew of this result" });
}

function parseSvg(source) {
  return new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
}

function gainElement({ split, scores, gain, tone, role, certainty }) {
  return html(
    "div",
    { class: "split" },
    span("", html("b", {}, split), ` ${scores}`),
    html("b", { class: tone }, gain),
    html("small", { class: "faint" }, `${role}; ${certainty}`),
  );
}

function labelledCommand([purpose, line]) {
  return html("div", {}, html("div", { class: "label" }, withCode(purpose)), command(line));
}

function otherCommands(commands) {
  const heading = html("summary", {}, "Commands to check or use the result");
  return html("details", { "data-key": "commands" }, heading, commands.map(labelledCommand));
}

function recalledElement({ heading, lessons }) {
  const items = lessons.map((lesson) => html("li", {}, lesson));
  return html("details", {}, html("summary", {}, heading), html("ul", {}, items));
}

function resultContent(result) {
  return [
    html("h2", { class: "sentence" }, withCode(result.headline)),
    result.ending && faint(withCode(result.ending)),
    result.nextStep && labelledCommand(result.nextStep),
    result.carried && html("p", { class: "caveat" }, withCode(result.carried)),
    result.gains.length > 0 && html("h3", { class: "label" }, result.gainsHeading),
    result.gains.map(gainElement),
    result.fronts.map(parseSvg),
    scorerPicture(result.picture),
    result.caveats.map((caveat) => html("p", { class: "caveat" }, withCode(caveat))),
    result.audit && faint(result.audit),
    result.recalled.map(recalledElement),
    result.commands.length > 0 && otherCommands(result.commands),
  ];
}

function nodeContent(node) {
  const entries = node.labels.map((label) => {
    return [html("dt", {}, label), html("dd", { "data-label": label }, node[label])];
  });
  const meanings = [glossary.kinds[node.kind], ...tagsOf(node)].map(({ name, meaning }) => {
    return faint(`${capitalised(name)}: ${meaning}.`);
  });
  return [html("div", {}, meanings), html("dl", {}, entries)];
}

function diffLine(line) {
  const match = DIFF_CLASSES.find(([start]) => start.test(line));
  return html("div", { class: match ? match[1] : "" }, line);
}

function diffContent({ diff }) {
  if (!diff) return null;
  return html("pre", { class: "diff" }, diff.trimEnd().split("\n").map(diffLine));
}

function transcriptContent({ transcript }) {
  if (!transcript.length) return null;
  // A message is known by its words, since the earliest ones drop out of a long transcript.
  const occurrences = new Map();
  return transcript.map(([role, text]) => {
    const words = `${role} ${text.length} ${text.slice(0, 80)}`;
    const occurrence = (occurrences.get(words) ?? 0) + 1;
    occurrences.set(words, occurrence);

    const key = `${occurrence} ${words}`;
    const attributes = { class: "message", "data-role": role, "data-key": key };
    if (role !== "system") attributes.open = "";
    const heading = html("summary", { class: "label" }, role);
    return html("details", attributes, heading, html("pre", {}, text));
  });
}

function keptPicture({ name, url }) {
  const caption = html("figcaption", {}, html("b", {}, name));
  return html("figure", { class: "picture" }, caption, html("img", { src: url, alt: name }));
}

function plotsContent({ charts, pictures, notes }) {
  if (!charts.length && !pictures.length && !notes.length) return null;
  const width = byId("panel").clientWidth - PANEL_PADDING;
  const hasBaselines = charts.some((chart) => chart.lines.some((line) => line.baseline));
  return [
    faint([
      "From its dev run.",
      hasBaselines && " Dashed lines are the baseline's.",
      charts.length > 0 && " A cross marks a NaN, and an arrow an infinite value.",
    ]),
    charts.map((chart) => curveChart(chart, width)),
    pictures.map(keptPicture),
    notes.map((note) => html("p", { class: "caveat" }, note)),
  ];
}

// The tabs that show a node's files. Each function returns null if the node has none.
const FILE_TABS = { Diff: diffContent, Transcript: transcriptContent, Plots: plotsContent };

// The study keeps only a node's latest files. At an earlier step, they may be from after it.
function areFilesFromLater(node, tab) {
  if (view.step === null) return false;
  const latest = stateAt(null).get(node.id);
  if (tab === "Diff") return node.code !== latest.code;
  if (tab === "Plots") return node.run !== latest.run;
  if (!node.parent) return true;
  return node.attempts !== latest.attempts || ["pending", "running"].includes(node.kind);
}

function nodeHeading(node) {
  if (!node.parent) return html("h2", {}, "The baseline");
  return html("h2", {}, `Node ${node.id} `, kindPill(node.kind));
}

function redrawPanel(tab, inputs, build) {
  redraw(byId("panel"), [tab, view.node, inputs], build);
}

function drawTabs(names, current) {
  function tabButton(name) {
    const onclick = () => show({ tab: name });
    return html("button", { "aria-pressed": name === current, "data-key": name, onclick }, name);
  }
  redraw(byId("tabs"), [names, current], () => names.map(tabButton));
}

function drawResult() {
  if (view.step === null) {
    redrawPanel("Result", study.result, () => resultContent(study.result));
    return;
  }
  redrawPanel("Result", studyFields.sentence, () => [
    html("h2", { class: "sentence" }, withCode(studyFields.sentence)),
    faint("As it stood at this step of the replay."),
  ]);
}

function drawMessage(node, tab, message) {
  redrawPanel(tab, [node.kind, message], () => [nodeHeading(node), faint(message)]);
}

// Plots may be megabytes, and change only with a run. So they aren't fetched at every update.
async function fetchPlots(node) {
  const runs = JSON.stringify([node.id, node.run, nodes.get("ROOT").run]);
  if (lastPlots.runs !== runs) lastPlots = { runs, answer: askServer(`plots/${node.id}`) };
  const asked = lastPlots;
  const { data: plots } = await asked.answer;
  if (!plots) asked.runs = null;
  return plots;
}

async function filesOf(node, tab) {
  if (embeddedFiles) return embeddedFiles[node.id];
  if (tab === "Plots") return fetchPlots(node);
  const { data: files } = await askServer(`files/${node.id}`);
  return files;
}

async function drawFiles(node, tab) {
  const requestedFor = subject;
  const files = await filesOf(node, tab);
  if (subject !== requestedFor) return;

  const name = tab.toLowerCase();
  if (files) {
    subject.loaded = true;
    redrawPanel(tab, [node.kind, files, byId("panel").clientWidth], () => [
      nodeHeading(node),
      FILE_TABS[tab](files) ?? faint(`This node has no ${name}.`),
    ]);
  } else if (!subject.loaded) {
    redrawPanel(tab, "lost", () => [
      nodeHeading(node),
      faint(`The server doesn't answer, so the ${name} can't be shown. For a new address:`),
      command(study.reopen),
    ]);
  }
}

function drawPanel() {
  const node = nodes.get(view.node);
  const tabs = node ? TABS : STUDY_TABS;
  const tab = tabs.includes(view.tab) ? view.tab : "Result";
  const isFromLater = tab in FILE_TABS && areFilesFromLater(node, tab);
  const key = JSON.stringify([tab, view.node, isFromLater]);
  const isNewSubject = subject.key !== key;
  if (isNewSubject) {
    subject = { key, loaded: false };
    byId("panel").scrollTop = 0;
  }
  byId("detail").classList.toggle("raised", !STUDY_TABS.includes(tab));
  drawTabs(tabs, tab);

  if (tab === "Result") {
    drawResult();
  } else if (tab === "Legend") {
    redrawPanel(tab, null, legendContent);
  } else if (tab === "Node") {
    redrawPanel(tab, [node, tagsOf(node)], () => [nodeHeading(node), nodeContent(node)]);
  } else if (isFromLater) {
    const kept = tab === "Plots" ? "plots that are" : `${tab.toLowerCase()} that is`;
    drawMessage(node, tab, `The ${kept} kept came later than this step.`);
  } else {
    if (isNewSubject && !embeddedFiles) drawMessage(node, tab, "Loading…");
    drawFiles(node, tab);
  }
}
