// Draws a chart for each metric, at its size on the screen, with the scores at the step shown.

const SPLITS = ["dev", "test", "final"];
const CROWDED_BELOW = 11; // pixels of width for each experiment
const NAMED_FROM = 84; // pixels of width for each experiment, to write its node below it
const MIN_POINTS_FOR_OUTLIERS = 5;
const OUTLIER_DISTANCE = 3; // in widths of the usual range

const barEnds = (points) => points.flatMap((point) => [point.low, point.high]);

// Returns the values that an axis should hold. One run that diverged must not flatten the rest.
function withoutOutliers(points) {
  const values = [...Float64Array.from(barEnds(points)).sort()];
  if (points.length < MIN_POINTS_FOR_OUTLIERS) return values;
  const quartiles = [0.25, 0.75].map((share) => values[Math.floor(share * values.length)]);
  const kept = points.filter((point) => point.mark !== "other");
  const [low, high] = extent([...quartiles, ...barEnds(kept)]);
  if (low === high) return values;
  const reach = OUTLIER_DISTANCE * (high - low);
  return values.filter((value) => low - reach <= value && value <= high + reach);
}

// The marks, which the legend draws too. marks.svg has the same for the report.

function dotShape(mark, x, y, radius = 4.2) {
  const diamond = `M${x} ${y}m0 -6l6 6l-6 6l-6 -6z`;
  if (mark === "carried") return svg("path", { class: "dot carried", d: diamond });
  return svg("circle", { class: `dot ${mark}`, cx: x, cy: y, r: radius });
}

function arrowShape(x, y, length) {
  return svg("path", { class: "dot arrow", d: `M${x} ${y}m-4 0h8l-4 ${length}z` });
}

function barShape(x, low, high) {
  return svg("path", { class: "range noise", d: `M${x} ${low}m-3 0h6m-3 0V${high}m-3 0h6` });
}

function crossShape(x, y) {
  return svg("path", { class: "range cross", d: `M${x} ${y}m-3 -3l6 6m0 -6l-6 6` });
}

function scorePoints(endedNodes, metricIndex) {
  const points = [];
  for (const split of SPLITS) {
    for (const { id, position, mark, ranges } of endedNodes) {
      if (!ranges[metricIndex][split]) continue;
      const [score, low, high, text] = ranges[metricIndex][split];
      points.push({ id, position, mark, split, score, low, high, text });
    }
  }
  return points;
}

function scoreShape(point, x, y, crowded) {
  const cx = x.at(point.position);
  const cy = y.at(point.score);
  if (point.score < y.low) return arrowShape(cx, cy - 5, 7);
  if (point.score > y.high) return arrowShape(cx, cy + 5, -7);
  if (crowded && point.mark === "other") return dotShape(point.mark, cx, cy, 2.4);
  // Dev's dot is the larger, so that it shows behind an equal score on test.
  return dotShape(point.mark, cx, cy, point.split === "dev" ? 4.8 : 3.8);
}

function scoreMark(point, x, y, crowded) {
  const name = point.id === "ROOT" ? "The baseline" : `Node ${point.id}`;
  const className = point.id === view.node ? `${point.split} chosen` : point.split;
  return svg(
    "g",
    { class: className, "data-node": point.id },
    svg("title", {}, `${name}: ${point.text} on ${point.split}`),
    point.low < point.high && barShape(x.at(point.position), y.at(point.low), y.at(point.high)),
    scoreShape(point, x, y, crowded),
  );
}

function unscoredMark(node, x, y) {
  return svg(
    "g",
    { class: "unscored", "data-node": node.id },
    svg("title", {}, `Node ${node.id}: no score`),
    crossShape(x.at(node.position), y.start - 4),
  );
}

// Returns a line that starts at a position and a score, and steps to each point in turn.
function stepLine(className, start, points, x, y) {
  let path = `M${x.at(start.position)} ${y.at(start.score)}`;
  for (const point of points) path += `H${x.at(point.position)}V${y.at(point.score)}`;
  return svg("path", { class: `line ${className}`, d: `${path}H${x.end}` });
}

// Trunk's line moves only where trunk did. The carried changes branch off it as a dotted line.
function splitLines(points, split, x, y) {
  const trunkIds = new Set(studyFields.trunkHistory);
  const ofSplit = points.filter((point) => point.split === split);
  const trunk = ofSplit.filter((point) => trunkIds.has(point.id));
  const carried = ofSplit.filter((point) => point.mark === "carried");
  if (!trunk.length) return [];

  const lines = [stepLine(`trunk ${split}`, trunk[0], trunk.slice(1), x, y)];
  if (carried.length) {
    const fork = { position: carried[0].position, score: trunk.at(-1).score };
    lines.push(stepLine(`carried ${split}`, fork, carried, x, y));
  }
  return lines;
}

function ordinal(count) {
  const suffixes = { one: "st", two: "nd", few: "rd", other: "th" };
  return count + suffixes[new Intl.PluralRules("en", { type: "ordinal" }).select(count)];
}

// Names each node below its scores if there is room, and else counts the experiments.
function positionLabels(ended, x, y) {
  let labels = x.ticks(TICK_GAP.x, 1).map((position) => [position, ordinal(position)]);
  if (x.at(1) - x.at(0) >= NAMED_FROM) {
    labels = ended.map((node) => [node.position, `node ${node.id}`]);
  }
  return labels.map(([position, label]) => {
    const halfWidth = (DIGIT_WIDTH * label.length) / 2;
    const centre = Math.min(x.at(position), x.end + MARGIN.right - halfWidth);
    const place = { x: centre, y: y.start + 16, "text-anchor": "middle" };
    return svg("text", place, position ? label : "baseline");
  });
}

function scoresChart(metricIndex, width, height) {
  const ended = [...nodes.values()].filter((node) => node.position != null);
  ended.sort((a, b) => a.position - b.position);
  const points = scorePoints(ended, metricIndex);
  const label = `${studyFields.charts[metricIndex].name}, by experiment`;
  const attributes = { class: "chart", width, height, role: "img", "aria-label": label };
  if (!points.length) {
    const centre = { x: width / 2, y: height / 2, "text-anchor": "middle" };
    return svg("svg", attributes, svg("text", centre, "No scores yet"));
  }

  const positions = [0, Math.max(studyFields.position, 1)];
  const { x, y, grid } = chartFrame(width, height, positions, withoutOutliers(points));
  const crowded = studyFields.position > width / CROWDED_BELOW;
  if (crowded) attributes.class = "chart crowded";

  const cell = (pixel) => Math.floor(pixel / MARK_SIZE);
  const unscored = ended.filter((node) => node.parent && !node.ranges[0].dev);
  const crosses = withoutOverlaps(unscored, view.node, (node) => [cell(x.at(node.position))]);
  const dots = withoutOverlaps(points, view.node, (point) => {
    return [point.split, point.mark, cell(x.at(point.position)), cell(y.at(point.score))];
  });
  return svg(
    "svg",
    attributes,
    grid,
    positionLabels(ended, x, y),
    splitLines(points, "dev", x, y),
    splitLines(points, "test", x, y),
    crosses.map((node) => unscoredMark(node, x, y)),
    dots.map((point) => scoreMark(point, x, y, crowded)),
  );
}

function chartFigure({ name, meaning }) {
  const caption = html("figcaption", {}, html("b", {}, name), span("faint", ` (${meaning})`));
  return html("figure", {}, caption, html("div", { class: "plot" }));
}

function drawCharts() {
  const { charts } = studyFields;
  redraw(byId("chart"), charts, () => charts.map(chartFigure));

  // At present, scores change with a new frame, or in what has happened since the last.
  const latestScores = Object.values(study.now).map((fields) => fields.ranges);
  const moment = view.step ?? [study.frames.length, latestScores];
  for (const [index, plot] of byId("chart").querySelectorAll(".plot").entries()) {
    const size = [plot.clientWidth, plot.clientHeight];
    redraw(plot, [moment, view.node, size], () => [scoresChart(index, ...size)]);
  }
  drawChartLegend();
}
