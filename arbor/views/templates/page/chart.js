// Draws the charts at their size on the screen, from the scores as they stood at the step shown.

const SPLITS = ["dev", "test", "final"];
const KEPT_KINDS = ["baseline", "merged", "carried"];

// In pixels.
const MARGIN = { left: 16, right: 14, top: 12, bottom: 24 };
const DIGIT_WIDTH = 7;
const TICK_GAP = { x: 64, y: 34 };
const CROWDED_BELOW = 11; // of width for each experiment
const MARK_SIZE = 4; // marks that are closer cover one another

// The room at each end of an axis, as a share of its range, or of its one value if it is flat.
const PADDING = { x: 0.03, y: 0.08, flat: 0.05 };
const MIN_POINTS_FOR_OUTLIERS = 5;
const OUTLIER_DISTANCE = 3; // in widths of the usual range

const shortNumber = (value) => String(Number(value.toPrecision(6)));

// Returns the least and the greatest value. Math.min(...values) would fail on a large study.
function extent(values) {
  let low = Infinity;
  let high = -Infinity;
  for (const value of values) {
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  return [low, high];
}

// A linear scale that holds the values, onto the pixels from `start` to `end`.
class Axis {
  constructor(values, start, end, padding) {
    const [low, high] = extent(values);
    const hasRange = high - low > 1e-9 * Math.abs(high);
    const margin = hasRange ? (high - low) * padding : Math.abs(high) * PADDING.flat || 1;
    this.low = low - margin;
    this.high = high + margin;
    this.start = start;
    this.end = end;
  }

  // Returns a value's pixel. One that is off the scale sits at its edge.
  at(value) {
    const share = Math.min(1, Math.max(0, (value - this.low) / (this.high - this.low)));
    return Math.round(10 * (this.start + share * (this.end - this.start))) / 10;
  }

  // Returns round values to label, at least `gap` pixels apart.
  ticks(gap, minStep = 0) {
    const length = Math.abs(this.end - this.start);
    const roughStep = Math.max(((this.high - this.low) * gap) / length, minStep);
    const unit = 10 ** Math.floor(Math.log10(roughStep));
    const step = [1, 2, 5, 10].map((factor) => factor * unit).find((size) => size >= roughStep);
    const first = Math.ceil(this.low / step);
    const last = Math.floor(this.high / step);
    return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
  }
}

// Returns both axes, and the grid lines and labels that show them.
function chartFrame(width, height, xValues, yValues, nameOfZero = "0") {
  const y = new Axis(yValues, height - MARGIN.bottom, MARGIN.top, PADDING.y);
  const levels = y.ticks(TICK_GAP.y);
  const digits = Math.max(3, ...levels.map((level) => shortNumber(level).length));
  const x = new Axis(xValues, MARGIN.left + DIGIT_WIDTH * digits, width - MARGIN.right, PADDING.x);

  const gridLines = levels.map((level) => {
    return svg("path", { class: "grid", d: `M${x.start} ${y.at(level)}H${x.end}` });
  });
  const yLabels = levels.map((level) => {
    const place = { x: x.start - 8, y: y.at(level) + 4, "text-anchor": "end" };
    return svg("text", place, shortNumber(level));
  });
  const xLabels = x.ticks(TICK_GAP.x, 1).map((tick) => {
    const place = { x: x.at(tick), y: y.start + 16, "text-anchor": "middle" };
    return svg("text", place, tick ? shortNumber(tick) : nameOfZero);
  });
  return { x, y, grid: [...gridLines, ...yLabels, ...xLabels] };
}

const barEnds = (points) => points.flatMap((point) => [point.low, point.high]);

// Returns the values that an axis should hold. One run that diverged must not flatten the rest.
function withoutOutliers(points) {
  const values = [...Float64Array.from(barEnds(points)).sort()];
  if (points.length < MIN_POINTS_FOR_OUTLIERS) return values;
  const quartiles = [0.25, 0.75].map((share) => values[Math.floor(share * values.length)]);
  const [low, high] = extent([...quartiles, ...barEnds(points.filter((point) => point.kept))]);
  if (low === high) return values;
  const reach = OUTLIER_DISTANCE * (high - low);
  return values.filter((value) => low - reach <= value && value <= high + reach);
}

function scorePoints(endedNodes) {
  const points = [];
  for (const split of SPLITS) {
    for (const { id, position, kind, ranges } of endedNodes) {
      if (!ranges[split]) continue;
      const [score, low, high] = ranges[split];
      points.push({ id, position, split, score, low, high, kept: KEPT_KINDS.includes(kind) });
    }
  }
  return points;
}

// Returns a dot, or an arrow if the score is off the scale.
function scoreSymbol(point, x, y, crowded) {
  const cx = x.at(point.position);
  const cy = y.at(point.score);
  if (point.score < y.low || point.score > y.high) {
    const tip = point.score < y.low ? 7 : -7;
    return svg("path", { class: "dot", d: `M${cx - 4} ${cy}h8l-4 ${tip}z` });
  }
  let radius = point.split === "dev" ? 4.5 : 3.8;
  if (crowded && !point.kept) radius = 2.4;
  return svg("circle", { class: point.kept ? "dot kept" : "dot", cx, cy, r: radius });
}

function errorBar(point, x, y) {
  const path = `M${x.at(point.position) - 3} ${y.at(point.low)}h6m-3 0V${y.at(point.high)}m-3 0h6`;
  return svg("path", { class: "range", d: path });
}

function scoreMark(point, x, y, crowded, isChosen) {
  const name = point.id === "ROOT" ? "the baseline" : `node ${point.id}`;
  return svg(
    "g",
    { class: isChosen ? `${point.split} chosen` : point.split, "data-node": point.id },
    svg("title", {}, `${name}: ${point.split} ${shortNumber(point.score)}`),
    point.low < point.high && errorBar(point, x, y),
    scoreSymbol(point, x, y, crowded),
  );
}

function unscoredMark(node, x, y) {
  const cross = `M${x.at(node.position) - 3} ${y.start - 7}l6 6m0 -6l-6 6`;
  return svg(
    "g",
    { class: "unscored", "data-node": node.id },
    svg("title", {}, `node ${node.id}: no score`),
    svg("path", { class: "range", d: cross }),
  );
}

// Returns trunk's scores on one split as a line of steps, or null if it has none.
function trunkLine(points, split, x, y) {
  const [start, ...later] = points.filter((point) => point.split === split && point.kept);
  if (!start) return null;
  let path = `M${x.at(start.position)} ${y.at(start.score)}`;
  for (const point of later) path += `H${x.at(point.position)}V${y.at(point.score)}`;
  return svg("path", { class: `line ${split}`, d: `${path}H${x.end}` });
}

// Of the items that have the same place, keeps the first and the chosen one.
function withoutOverlaps(items, chosenId, placeOf) {
  const taken = new Set();
  return items.filter((item) => {
    if (item.id === chosenId) return true;
    const place = placeOf(item).join();
    if (taken.has(place)) return false;
    taken.add(place);
    return true;
  });
}

function scoresChart(nodes, studyFields, chosenId, width, height) {
  const ended = [...nodes.values()].filter((node) => node.position != null);
  ended.sort((a, b) => a.position - b.position);
  const points = scorePoints(ended);
  const label = `${studyFields.axis}, by experiment`;
  const attributes = { class: "chart", width, height, role: "img", "aria-label": label };
  if (!points.length) {
    const centre = { x: width / 2, y: height / 2, "text-anchor": "middle" };
    return svg("svg", attributes, svg("text", centre, "No scores yet"));
  }

  const positions = [0, Math.max(studyFields.position, 1)];
  const { x, y, grid } = chartFrame(width, height, positions, withoutOutliers(points), "baseline");
  const crowded = studyFields.position > width / CROWDED_BELOW;
  if (crowded) attributes.class = "chart crowded";

  const cell = (pixel) => Math.floor(pixel / MARK_SIZE);
  const unscored = ended.filter((node) => node.parent && !node.ranges.dev);
  const crosses = withoutOverlaps(unscored, chosenId, (node) => [cell(x.at(node.position))]);
  const dots = withoutOverlaps(points, chosenId, (point) => {
    return [point.split, point.kept, cell(x.at(point.position)), cell(y.at(point.score))];
  });
  return svg(
    "svg",
    attributes,
    grid,
    trunkLine(points, "dev", x, y),
    trunkLine(points, "test", x, y),
    crosses.map((node) => unscoredMark(node, x, y)),
    dots.map((point) => scoreMark(point, x, y, crowded, point.id === chosenId)),
  );
}
