// Shows the frames that replay.py makes, keeps up with the server, and says whether what it shows is the present.

const PATIENCE = 8000; // milliseconds, after which a server that says nothing counts as gone
const { first, files, made } = JSON.parse($("data").textContent);
const study = { frames: [], presence: "live", heard: made, complaint: "" };
const view = { step: null, node: null, tab: "Result", kind: null, player: null }; // a null step follows the study
const framed = new Map(); // the state after the last frame
let nodes, head;

function applied(state, changes) {
  for (const [id, fields] of Object.entries(changes)) state.set(id, { id, ...state.get(id), ...fields });
  return state;
}

function stateAt(step) {
  if (step === null) return applied(new Map(framed), study.now);
  return study.frames.slice(0, step + 1).reduce((state, { changes }) => applied(state, changes), new Map());
}

// What the page says of itself, where that matters more than the study's own notice.
function standing() {
  const { presence, live, state, notice, reopen, heard, complaint } = study;
  if (presence === "snapshot") {
    return ["snapshot", { text: `This is a copy from ${clock(made)}, when the study had not finished. It does not update. For the present:`, commands: [reopen] }];
  }
  if (presence === "lost" && (live || complaint)) {
    const text = complaint || `The server has not answered since ${clock(heard)}, so the study may have gone on or stopped. For the present:`;
    return ["disconnected", { text, commands: [reopen] }];
  }
  return [state, notice];
}

function drawHeader() {
  const isPresent = view.step === null;
  const [state, notice] = isPresent ? standing() : ["replay", null];
  document.body.dataset.presence = isPresent ? study.presence : "replay";
  $("state").dataset.kind = state;
  fill($("state"), state, () => [state]);
  $("notice").hidden = !notice;
  fill($("notice"), notice, () => (notice ? [el("p", {}, withCode(notice.text)), notice.commands.map(command)] : []));
  const [proof, meters] = isPresent ? [study.result.standing, study.meters] : [head.standing, head.meters];
  const figure = (label, ...value) => el("div", { class: "figure" }, el("div", { class: "label" }, label), ...value);
  fill($("headline"), [head.basis, head.baseline, head.best, proof], () => [head.best
    ? figure(head.basis, span("faint", `${head.baseline} → `), el("b", {}, head.best), " ", pill(proof, `${head.change}, ${proof}`))
    : figure(head.basis, el("b", {}, head.baseline), " ", pill("baseline"))]);
  fill($("meters"), meters, () => meters.map(([label, used, limit, share]) =>
    figure(label, el("b", {}, used), limit && span("faint", ` / ${limit}`), share !== null && el("div", { class: "bar", style: `--share: ${100 * share}%` }))));
}

function drawProgress() {
  const [last, box] = [study.frames.length - 1, $("chart")];
  Object.assign($("slider"), { max: last, value: view.step ?? last });
  $("step").textContent = $("step").title = study.frames[view.step ?? last].line;
  $("slider").setAttribute("aria-valuetext", $("step").title);
  $("play").textContent = view.player ? "Pause" : "Replay";
  const splits = SPLITS.filter((split) => nodes.get("ROOT").ranges[split]);
  fill($("legend"), [head.axis, splits], () => [el("b", {}, head.axis), splits.map((split) => span(`key ${split}`, split))]);
  const moment = view.step ?? [last, Object.values(study.now).map((fields) => fields.ranges)];
  fill(box, [moment, view.node, box.clientWidth, box.clientHeight], () => [scoresChart(nodes, head, view.node, box.clientWidth, box.clientHeight)]);
}

function show(change = {}) {
  Object.assign(view, change);
  nodes = stateAt(view.step);
  head = nodes.get("study");
  nodes.delete("study");
  const address = view.node ? `#${new URLSearchParams({ node: view.node, tab: view.tab })}` : "#";
  if (address !== (location.hash || "#")) history.replaceState(null, "", address);
  drawHeader();
  drawProgress();
  drawTree();
  drawDetail();
}

function choose(id, tab = view.tab === "Result" ? "Node" : view.tab) {
  show({ node: id, tab });
  reveal(id);
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  choose(asked.get("node"), TABS.includes(asked.get("tab")) ? asked.get("tab") : "Node");
}

function seek(step) {
  const atEnd = step >= study.frames.length - 1;
  if (atEnd) view.player = clearInterval(view.player);
  show({ step: atEnd ? null : step });
  reveal(nodes.has(view.node) ? view.node : Object.keys(study.frames[step]?.changes ?? {}).findLast((id) => /^\d/.test(id)));
}

function receive({ frames, ...rest }) {
  for (const { changes } of frames) applied(framed, changes);
  Object.assign(study, rest, { frames: study.frames.concat(frames), complaint: "" });
  study.presence = !study.live ? "idle" : files ? "snapshot" : "live";
}

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(PATIENCE) });
  if (response.status === 500) study.complaint = await response.text();
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function keepUp() {
  for (;;) {
    const update = await get(`next/${study.frames.length}`).catch(() => null);
    if (update) receive({ ...update, heard: Date.now() / 1000 });
    else study.presence = "lost";
    show();
    if (!update) await new Promise((resolve) => setTimeout(resolve, 3000));
  }
}

const chooseTarget = ({ target }) => target.closest("[data-node]") && choose(target.closest("[data-node]").dataset.node);
$("chart").onclick = chooseTarget;
$("rows").onmousedown = chooseTarget; // a row may be drawn anew before the button comes up
$("search").oninput = () => show();
$("slider").oninput = () => seek(Number($("slider").value));
$("close").onclick = () => show({ tab: "Result" });
$("play").onclick = () => {
  if (view.player) return show({ player: clearInterval(view.player) });
  view.player = setInterval(() => seek(view.step + Math.ceil(study.frames.length / 150)), 160);
  seek(view.step ?? 0);
};
addEventListener("keydown", (event) => event.key === "Escape" && show({ node: null, tab: "Result" }));
onhashchange = followAddress;
onresize = () => show();

receive(first);
followAddress();
if (!files) keepUp();
