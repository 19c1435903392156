// The panel beside the tree: the study's result, or one node.

const DIFF_LINES = [[/^(diff|\+\+\+|---) /, "file"], [/^@@/, "hunk"], [/^\+/, "added"], [/^-/, "removed"]];
const TABS = ["Result", "Node", "Diff", "Transcript", "Plots"];
const drawing = (address) => address && el("img", { src: address, alt: "What the scorer drew of this result" });
const parsed = (picture) => new DOMParser().parseFromString(picture, "image/svg+xml").documentElement;
const tone = (gain) => ({ "+": "good", "-": "bad" })[gain[0]] ?? "";

const resultPanel = ({ headline, ending, gains, figures, fronts, picture, carried, audit, caveats, commands }) => [
  el("h2", {}, headline),
  el("p", { class: "faint" }, withCode(ending)),
  gains.map((gain) => el("div", { class: "split" },
    span("", el("b", {}, gain.split), ` ${gain.scores}`), el("b", { class: tone(gain.gain) }, gain.gain),
    el("small", { class: "faint" }, gain.role), el("small", { class: "faint" }, gain.certainty))),
  figures.map((figure) => el("p", {}, figure)),
  fronts.map(parsed),
  drawing(picture),
  [carried, ...caveats].filter(Boolean).map((caveat) => el("p", { class: "caveat" }, withCode(caveat))),
  audit && faint(audit),
  commands.map(([purpose, line]) => el("div", {}, el("div", { class: "label" }, purpose), command(line))),
];

const nodePanel = (node) => el("dl", {}, node.labels.map((label) => [el("dt", {}, label), el("dd", { "data-label": label }, node[label])]));

const filePanels = {
  Diff: ({ diff }) => diff && el("pre", { class: "diff" }, diff.trimEnd().split("\n").map((line) =>
    el("div", { class: DIFF_LINES.find(([start]) => start.test(line))?.[1] ?? "" }, line))),
  Transcript: ({ transcript }) => {
    const seen = new Map(); // a message is known by its words, since the earliest ones drop out of a long transcript
    return transcript.length && transcript.map(([role, text]) => {
      const words = `${role} ${text.length} ${text.slice(0, 80)}`;
      const key = `${seen.set(words, (seen.get(words) ?? 0) + 1).get(words)} ${words}`;
      return el("details", { class: "message", "data-role": role, "data-key": key, ...(role !== "system" && { open: "" }) },
        el("summary", { class: "label" }, role), el("pre", {}, text));
    });
  },
  Plots: ({ curves = [], picture }) => (curves.length || picture) && [
    curves.length && faint("From its dev run. The dashed line is the baseline's."),
    ...curves.map((curve) => curveChart(curve, $("panel").clientWidth - 36)),
    drawing(picture),
  ],
};

// The study keeps only a node's latest files, so at an earlier step they are shown if they are no different now.
function isFromLater(node, tab) {
  if (view.step === null) return false;
  const latest = stateAt(null).get(node.id);
  if (tab === "Diff") return node.code !== latest.code;
  return !node.parent || node.attempts !== latest.attempts || ["pending", "running"].includes(node.kind);
}

let subject = {}; // what the panel is about: an answer that comes for an earlier one is dropped

async function drawDetail() {
  const node = nodes.get(view.node);
  const [tabs, tab] = node ? [TABS, view.tab] : [["Result"], "Result"];
  const panel = (content, build) => fill($("panel"), [tab, view.node, content], build);
  const key = JSON.stringify([tab, view.node, tab in filePanels && isFromLater(node, tab)]);
  const isNew = subject.key !== key;
  if (isNew) [subject, $("panel").scrollTop] = [{ key }, 0];
  $("detail").classList.toggle("raised", tab !== "Result");
  fill($("tabs"), [tabs, tab], () => tabs.map((name) =>
    el("button", { "aria-pressed": name === tab, "data-key": name, onclick: () => show({ tab: name }) }, name)));
  if (tab === "Result" && view.step === null) return panel(study.result, () => resultPanel(study.result));
  if (tab === "Result") return panel(head.sentence, () => [el("h2", {}, head.sentence), faint("As it stood at this step of the replay.")]);

  const heading = el("h2", {}, node.parent ? `Node ${node.id} ` : "Root ", pill(node.kind));
  const say = (words) => panel([node.kind, words], () => [heading, faint(words)]);
  if (tab === "Node") return panel(node, () => [heading, nodePanel(node)]);
  if (isFromLater(node, tab)) return say(`The ${tab.toLowerCase()} that is kept came later than this step.`);
  const asked = subject;
  if (isNew && !files) say("Loading…");
  const found = files ? files[node.id] : await get(`files/${node.id}`).catch(() => null);
  if (subject !== asked) return;
  if (found) {
    subject.loaded = true;
    panel([node.kind, found, $("panel").clientWidth], () => [heading, filePanels[tab](found) || faint(`This node has no ${tab.toLowerCase()}.`)]);
  } else if (!subject.loaded) {
    panel("lost", () => [heading, faint(`The server doesn't answer, so the ${tab.toLowerCase()} can't be shown. For a new address:`), command(study.reopen)]);
  }
}
