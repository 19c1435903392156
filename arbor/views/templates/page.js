"use strict";
// Shows the frames that replay.py makes. A study's words enter the page only as text nodes.

const $ = (id) => document.getElementById(id);
const { first, files } = JSON.parse($("data").textContent);
const KINDS = { merged: "merged", carried: "carried", held: "held for you", running: "running", pending: "pending", done: "not merged", failed: "failed", pruned: "pruned" };
const DIFF_LINES = [[/^(diff|\+\+\+|---) /, "file"], [/^@@/, "hunk"], [/^\+/, "added"], [/^-/, "removed"]];

const study = { frames: [], lost: "" };
const view = { step: null, node: null, tab: "Result", kind: null, player: null }; // a null step follows the study
let nodes = new Map();

function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}
const span = (className, ...children) => el("span", { class: className }, ...children);
const picture = (svg) => new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
const pill = (kind, text = KINDS[kind] ?? kind) => el("span", { class: "pill", "data-kind": kind }, text);

// Builds again only when the content differs, so that polling leaves selections and scrolling alone.
function fill(element, content, build) {
  const key = JSON.stringify(content);
  if (element.shown === key) return;
  element.shown = key;
  element.replaceChildren(...build().flat().filter(Boolean));
}

function stateAt(step) {
  const changes = study.frames.slice(0, step === null ? undefined : step + 1).map((frame) => frame.changes);
  const state = new Map();
  for (const change of step === null ? [...changes, study.now] : changes) {
    for (const [id, fields] of Object.entries(change)) state.set(id, Object.assign(state.get(id) ?? { id }, fields));
  }
  return state;
}

function drawHeader(head) {
  const dead = !study.live && ["running", "paused", "waiting"].includes(head.state);
  const present = study.lost ? "disconnected" : !dead ? head.state : files ? "unfinished" : "not running";
  const state = view.step === null ? present : "replay";
  $("state").textContent = $("state").dataset.kind = state;
  $("notice").textContent = study.lost || head.question;
  $("notice").hidden = !$("notice").textContent;
  const figure = (label, ...value) => el("div", { class: "figure" }, el("div", { class: "label" }, label), ...value);
  fill($("figures"), head, () => [
    head.best
      ? figure(head.basis, span("faint", `${head.baseline} → `), el("b", {}, head.best), " ", pill("merged", head.gain), " ", pill(head.proof))
      : figure(head.basis, el("b", {}, head.baseline)),
    head.meters.map(([label, used, limit, share]) =>
      figure(label, el("b", {}, used), limit && span("faint", ` / ${limit}`),
        share !== null && el("div", { class: "bar", style: `--share: ${100 * share}%` }))),
  ]);
}

function drawReplay(head) {
  const last = study.frames.length - 1;
  Object.assign($("slider"), { max: last, value: view.step ?? last });
  $("step").textContent = $("step").title = study.frames[view.step ?? last].line;
  $("play").textContent = view.player ? "Pause" : "Replay";
  for (const mark of $("chart").querySelectorAll("[data-position]")) {
    mark.classList.toggle("future", Number(mark.dataset.position) > head.position);
    mark.classList.toggle("chosen", mark.dataset.node === view.node);
  }
}

// The nodes that pass the filter, with their ancestors, and the lines that lead to each.
function outline() {
  const query = $("search").value.trim().toLowerCase();
  const kept = new Set(["ROOT"]);
  for (let node of nodes.values()) {
    const matches = !query || [node.id, node.Hypothesis, node.Insight].join(" ").toLowerCase().includes(query);
    if (matches && (!view.kind || node.kind === view.kind)) for (; node; node = nodes.get(node.parent)) kept.add(node.id);
  }
  const children = new Map([...kept].map((id) => [id, []]));
  for (const node of nodes.values()) if (kept.has(node.id)) children.get(node.parent)?.push(node);
  const walk = (node, lines, below) => {
    const own = children.get(node.id).sort((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }));
    return [[node, [...lines, own.length ? "bud parent" : "bud"]], ...own.flatMap((child) =>
      child === own.at(-1) ? walk(child, [...below, "last"], [...below, "gap"]) : walk(child, [...below, "twig"], [...below, "stem"]))];
  };
  return walk(nodes.get("ROOT"), [], []);
}

const rows = new Map();
function drawRow([node, lines], head) {
  const { id, kind, title, doing, refused, dev, gain, test } = node;
  if (!rows.has(id)) rows.set(id, el("button", { class: "row", "data-node": id, onclick: () => choose(id) }));
  const row = rows.get(id);
  const isTrunk = id === head.trunk;
  row.dataset.kind = kind;
  row.setAttribute("aria-current", id === view.node);
  fill(row, [kind, title, doing, dev, gain, test, lines, isTrunk], () => [
    el("span", { title }, lines.map((line) => span(line)), span("id", node.parent && id), span("title", title),
      isTrunk ? pill("merged", "trunk") : ["failed", "pruned", "merged", "carried", "held"].includes(kind) && pill(kind),
      kind === "done" && refused && pill(kind, "refused at the gate"),
      kind === "running" && span("pill doing", doing)),
    span("", dev), span(gain.startsWith("+") ? "good" : "faint", gain), span("", test),
  ]);
  return row;
}

function drawTree(head) {
  const listed = outline().map((entry) => drawRow(entry, head));
  fill($("rows"), listed.map((row) => row.dataset.node), () => listed);
  const counts = Object.keys(KINDS).map((kind) => [kind, [...nodes.values()].filter((node) => node.kind === kind).length]);
  fill($("filters"), [counts, view.kind], () => counts.filter(([kind, count]) => count || kind === view.kind).map(([kind, count]) =>
    el("button", { class: "pill", "data-kind": kind, "aria-pressed": kind === view.kind, onclick: () => show({ kind: kind === view.kind ? null : kind }) },
      `${count} ${KINDS[kind]}`)));
}

const resultPanel = ({ headline, ending, gains, figures, carried, caveats, commands }) => [
  view.step !== null && el("p", { class: "faint" }, "As of the study's latest step:"),
  el("h2", {}, headline),
  el("p", { class: "faint" }, ending),
  gains.map((gain) => el("div", { class: "split" },
    span("", el("b", {}, gain.split), ` ${gain.scores}`), el("b", { class: gain.gain.startsWith("+") ? "good" : "" }, gain.gain),
    el("small", { class: "faint" }, gain.role), el("small", { class: "faint" }, gain.certainty))),
  figures.map((figure) => el("p", {}, figure)),
  (study.fronts ?? []).map(picture),
  carried && el("p", { class: "caveat" }, carried),
  caveats.map((caveat) => el("p", { class: "caveat" }, caveat.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part)))),
  commands.map(([purpose, command]) => el("div", {}, el("div", { class: "label" }, purpose), el("pre", { class: "command" }, command))),
];

const nodePanel = (node) => el("dl", {}, node.labels.flatMap((label) => [el("dt", {}, label), el("dd", { "data-label": label }, node[label])]));

const filePanels = {
  Diff: ({ diff }) => diff && el("pre", { class: "diff" }, diff.trimEnd().split("\n").map((line) =>
    el("div", { class: DIFF_LINES.find(([start]) => start.test(line))?.[1] ?? "" }, line))),
  Transcript: ({ transcript }) => transcript.length && transcript.map(([role, text]) =>
    el("details", { class: "message", "data-role": role, ...(role !== "system" && { open: "" }) },
      el("summary", { class: "label" }, role), el("pre", {}, text))),
};

async function drawDetail() {
  const node = nodes.get(view.node);
  const tabs = node ? ["Result", "Node", "Diff", "Transcript"] : ["Result"];
  const tab = node ? view.tab : "Result";
  fill($("tabs"), [tabs, tab], () => tabs.map((name) => el("button", { "aria-pressed": name === tab, onclick: () => show({ tab: name }) }, name)));
  if (tab === "Result") return fill($("panel"), [study.result, study.fronts, view.step === null], () => resultPanel(study.result));
  const heading = el("h2", {}, node.parent ? `Node ${node.id} ` : "Root ", pill(node.kind));
  if (tab === "Node") return fill($("panel"), node, () => [heading, nodePanel(node)]);
  const found = files ? files[node.id] : await get(`files/${node.id}`);
  if (!found || view.node !== node.id || view.tab !== tab) return;
  fill($("panel"), [tab, node.id, node.kind, found], () =>
    [heading, filePanels[tab](found) || el("p", { class: "faint" }, `This node has no ${tab.toLowerCase()}.`)]);
}

function show(change = {}) {
  Object.assign(view, change);
  nodes = stateAt(view.step);
  const head = nodes.get("study");
  nodes.delete("study");
  drawHeader(head);
  drawReplay(head);
  drawTree(head);
  drawDetail();
}

function choose(id) {
  show({ node: id, tab: view.tab === "Result" ? "Node" : view.tab });
  rows.get(id)?.scrollIntoView({ block: "nearest" });
  $("panel").scrollTop = 0;
}

function seek(step) {
  const atEnd = step >= study.frames.length - 1;
  if (atEnd) view.player = clearInterval(view.player);
  show({ step: atEnd ? null : step });
  const changed = rows.get(Object.keys(study.frames[step]?.changes ?? {}).findLast((id) => /^\d/.test(id)));
  if (changed?.isConnected) $("rows").scrollTop = changed.offsetTop - $("rows").offsetTop - $("rows").clientHeight / 2;
}

function receive({ frames, chart, ...rest }) {
  Object.assign(study, rest, { frames: study.frames.concat(frames) });
  if (chart) $("chart").replaceChildren(picture(chart));
}

async function get(path) {
  const response = await fetch(path).catch(() => null);
  study.lost = response?.ok ? "" : response ? await response.text() : "The server has gone. `arbor web` gives a new address.";
  return response?.ok ? response.json() : null;
}

async function poll() {
  const update = await get(`news/${study.frames.length}`);
  if (update) receive(update);
  show();
  setTimeout(poll, 1000);
}

$("search").oninput = () => show();
$("slider").oninput = () => seek(Number($("slider").value));
$("chart").onclick = ({ target }) => target.closest("[data-node]") && choose(target.closest("[data-node]").dataset.node);
$("play").onclick = () => {
  if (view.player) return show({ player: clearInterval(view.player) });
  view.player = setInterval(() => seek(view.step + Math.ceil(study.frames.length / 150)), 160);
  seek(view.step ?? 0);
};
$("rows").onkeydown = (event) => {
  const next = { ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.click();
};

receive(first);
show();
if (!files) setTimeout(poll, 1000);
