// Charts, drawn at the size that they have on the screen, from the scores as they stood at the step shown.

const SPLITS = ["dev", "test", "final"];
const MARGIN = { right: 14, top: 12, bottom: 24 };
const short = (value) => String(Number(value.toPrecision(6)));
const extent = (values) => values.reduce(([low, high], it) => [Math.min(low, it), Math.max(high, it)], [Infinity, -Infinity]);

// From a value to a pixel. One that is off the scale sits at its edge.
function axis(values, start, end, padding) {
  let [low, high] = extent(values);
  const margin = high - low > 1e-9 * Math.abs(high) ? (high - low) * padding : Math.abs(high) * 0.05 || 1;
  [low, high] = [low - margin, high + margin];
  const place = (value) => Math.round(10 * (start + Math.min(1, Math.max(0, (value - low) / (high - low))) * (end - start))) / 10;
  const ticks = (gap, least = 0) => {
    const rough = Math.max(((high - low) * gap) / Math.abs(end - start), least);
    const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
    const first = Math.ceil(low / step);
    return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
  };
  return Object.assign(place, { low, high, start, end, ticks });
}

function frame(width, height, xs, ys, nameOfZero = "0") {
  const y = axis(ys, height - MARGIN.bottom, MARGIN.top, 0.08);
  const levels = y.ticks(34);
  const x = axis(xs, 16 + 7 * Math.max(3, ...levels.map((it) => short(it).length)), width - MARGIN.right, 0.03);
  const marks = [
    levels.map((it) => svg("path", { class: "grid", d: `M${x.start} ${y(it)}H${x.end}` })),
    levels.map((it) => svg("text", { x: x.start - 8, y: y(it) + 4, "text-anchor": "end" }, short(it))),
    x.ticks(64, 1).map((it) => svg("text", { x: x(it), y: y.start + 16, "text-anchor": "middle" }, it ? short(it) : nameOfZero)),
  ];
  return { x, y, marks: marks.flat() };
}

// One run that diverged must not flatten all the others.
function worthShowing(points) {
  const values = Float64Array.from(points.flatMap((it) => [it.low, it.high])).sort();
  if (points.length < 5) return [...values];
  const middle = [values[values.length >> 2], values[(3 * values.length) >> 2]];
  const [low, high] = extent([...middle, ...points.filter((it) => it.kept).flatMap((it) => [it.low, it.high])]);
  const reach = 3 * (high - low) || Infinity;
  return [...values.filter((it) => low - reach <= it && it <= high + reach)];
}

function dot(point, x, y, crowded, chosen) {
  const [cx, cy] = [x(point.position), y(point.score)];
  const name = point.id === "ROOT" ? "the baseline" : `node ${point.id}`;
  return svg("g", { class: `${point.split}${chosen ? " chosen" : ""}`, "data-node": point.id },
    svg("title", {}, `${name}: ${point.split} ${short(point.score)}`),
    point.low < point.high && svg("path", { class: "range", d: `M${cx - 3} ${y(point.low)}h6m-3 0V${y(point.high)}m-3 0h6` }),
    y.low <= point.score && point.score <= y.high
      ? svg("circle", { class: point.kept ? "dot kept" : "dot", cx, cy, r: crowded && !point.kept ? 2.4 : point.split === "dev" ? 4.5 : 3.8 })
      : svg("path", { class: "dot", d: `M${cx - 4} ${cy}h8l-4 ${point.score < y.low ? 7 : -7}z` }));
}

function scoresChart(nodes, head, chosen, width, height) {
  const ended = [...nodes.values()].filter((node) => node.position != null).sort((a, b) => a.position - b.position);
  const points = SPLITS.flatMap((split) => ended.filter((node) => node.ranges[split]).map(({ id, position, kind, ranges }) => {
    const [score, low, high] = ranges[split];
    return { id, position, split, score, low, high, kept: ["baseline", "merged", "carried"].includes(kind) };
  }));
  const box = { class: "chart", width, height, role: "img", "aria-label": `${head.axis}, by experiment` };
  if (!points.length) return svg("svg", box, svg("text", { x: width / 2, y: height / 2, "text-anchor": "middle" }, "No scores yet"));
  const { x, y, marks } = frame(width, height, [0, Math.max(head.position, 1)], worthShowing(points), "baseline");
  const crowded = head.position > width / 11;
  // Of marks that would cover one another, one is drawn.
  const taken = new Set();
  const isNeeded = (id, ...place) => id === chosen || taken.size < taken.add(place.join()).size;
  const line = (split) => points.filter((it) => it.split === split && it.kept)
    .map((it, index) => (index ? `H${x(it.position)}V${y(it.score)}` : `M${x(it.position)} ${y(it.score)}`)).join("");
  return svg("svg", { ...box, class: crowded ? "chart crowded" : "chart" }, marks,
    ["dev", "test"].map((split) => line(split) && svg("path", { class: `line ${split}`, d: `${line(split)}H${x.end}` })),
    ended.filter((node) => !node.ranges.dev && node.parent && isNeeded(node.id, x(node.position) >> 2)).map((node) =>
      svg("g", { class: "unscored", "data-node": node.id }, svg("title", {}, `node ${node.id}: no score`),
        svg("path", { class: "range", d: `M${x(node.position) - 3} ${y.start - 7}l6 6m0 -6l-6 6` }))),
    points.filter((it) => isNeeded(it.id, it.split, it.kept, x(it.position) >> 2, y(it.score) >> 2))
      .map((it) => dot(it, x, y, crowded, it.id === chosen)));
}

function curveChart({ name, node, baseline }, width) {
  const all = [...node, ...baseline];
  const { x, y, marks } = frame(width, 150, all.map(([step]) => step), all.map(([, value]) => value));
  const path = (points, className) => points.length &&
    svg("path", { class: `line ${className}`, d: `M${points.map(([step, value]) => `${x(step)} ${y(value)}`).join("L")}` });
  return el("figure", {}, el("figcaption", { class: "label" }, name),
    svg("svg", { class: "chart", width, height: 150, role: "img", "aria-label": name }, marks, path(baseline, "before"), path(node, "dev")));
}
