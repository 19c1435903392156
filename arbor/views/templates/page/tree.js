// The tree of hypotheses. Only the rows in sight are elements, so its size hardly matters.

const ROW = 29; // pixels, as in page.css
let listed = []; // each row's node, and the lines that lead to it

// The nodes that pass the filter, with their ancestors.
function outline(nodes, kind, query) {
  const kept = new Set(["ROOT"]);
  for (let node of nodes.values()) {
    const matches = !query || [node.id, node.Hypothesis, node.Insight].join(" ").toLowerCase().includes(query);
    if (matches && (!kind || node.kind === kind)) for (; !kept.has(node.id); node = nodes.get(node.parent)) kept.add(node.id);
  }
  const children = new Map([...kept].map((id) => [id, []]));
  for (const node of nodes.values()) if (kept.has(node.id)) children.get(node.parent)?.push(node);
  const found = [];
  const place = (node) => Number(node.id.split(".").at(-1));
  (function walk(node, lines, below) {
    const own = children.get(node.id).sort((a, b) => place(a) - place(b));
    found.push({ node, lines: [...lines, own.length ? "bud parent" : "bud"] });
    for (const child of own) {
      if (child === own.at(-1)) walk(child, [...below, "last"], [...below, "gap"]);
      else walk(child, [...below, "twig"], [...below, "stem"]);
    }
  })(nodes.get("ROOT"), [], []);
  return found;
}

function badges({ id, kind, refused, rival, doing }) {
  const isStranded = view.step === null && study.presence !== "live";
  return [
    rival && pill("rival"),
    id === head.trunk && pill("merged", "trunk"),
    id !== head.trunk && ["failed", "pruned", "merged", "carried", "held"].includes(kind) && pill(kind),
    kind === "done" && refused && pill(kind, "refused"),
    kind === "running" && span("pill doing", isStranded ? `was ${doing}` : doing),
  ];
}

function row({ node, lines }, index) {
  return el("div", {
    class: "row", id: `row-${node.id}`, role: "treeitem", "aria-level": lines.length, "aria-selected": node.id === view.node,
    "data-node": node.id, "data-kind": node.kind, style: `top: ${index * ROW}px`,
  },
  el("span", { title: node.title }, lines.map((line) => span(line)), span("id", node.parent && node.id), span("title", node.title), badges(node)),
  span("", node.dev), span(node.gain.startsWith("+") ? "good" : "faint", node.gain), span("", node.test));
}

const placeOf = (id) => listed.findIndex((entry) => entry.node.id === id);

function drawRows() {
  const { scrollTop, clientHeight } = $("rows");
  const first = Math.max(0, Math.floor(scrollTop / ROW) - 20);
  const inSight = listed.slice(first, first + Math.ceil(clientHeight / ROW) + 40);
  fill($("sheet"), [first, inSight, view.node, view.step === null, head.trunk, study.presence], () => inSight.map((entry, index) => row(entry, first + index)));
  if ($(`row-${view.node}`)) $("rows").setAttribute("aria-activedescendant", `row-${view.node}`);
  else $("rows").removeAttribute("aria-activedescendant");
}

function reveal(id) {
  const [top, box] = [placeOf(id) * ROW, $("rows")];
  if (top >= 0) box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + ROW - box.clientHeight));
  drawRows();
}

function drawTree() {
  // New rows leave the chosen one, or else the topmost, where it is on the screen.
  const box = $("rows");
  const [scrolled, chosen] = [box.scrollTop, placeOf(view.node)];
  const anchor = chosen * ROW > scrolled - ROW && chosen * ROW < scrolled + box.clientHeight ? chosen : Math.floor(scrolled / ROW);
  const id = listed[anchor]?.node.id;
  listed = outline(nodes, view.kind, $("search").value.trim().toLowerCase());
  $("sheet").style.height = `${listed.length * ROW}px`;
  if (placeOf(id) >= 0 && placeOf(id) !== anchor) box.scrollTop = scrolled + (placeOf(id) - anchor) * ROW;
  drawRows();

  const counts = Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, 0]));
  for (const node of nodes.values()) if (node.kind in counts) counts[node.kind]++;
  const words = { ...KINDS, ...(view.step === null && study.presence !== "live" && { running: "unfinished" }) };
  fill($("filters"), [counts, view.kind, words], () => Object.entries(counts).filter(([kind, count]) => count || kind === view.kind).map(([kind, count]) =>
    el("button", { class: "pill", "data-kind": kind, "data-key": kind, "aria-pressed": kind === view.kind, onclick: () => show({ kind: kind === view.kind ? null : kind }) },
      `${count} ${words[kind]}`)));
}

$("rows").onscroll = drawRows;
$("rows").onkeydown = (event) => {
  const [at, page] = [placeOf(view.node), Math.floor($("rows").clientHeight / ROW)];
  const next = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Home: 0, End: Infinity }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  choose(listed[Math.max(0, Math.min(listed.length - 1, next))].node.id);
};
