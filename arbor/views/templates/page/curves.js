// Draws a node's training curves, each beside the baseline's.

// In pixels.
const CURVE_HEIGHT = 210;
const CURVE_MARGIN = { left: 30, right: 16, top: 14, bottom: 40 };
const NAN_LANE = 10; // between the curves and the x axis

const MAX_DOTTED = 30; // points of a line on which each gets a dot
const LARGEST_DRAWN = 1e300; // so that the range of an axis is finite

// JSON has no NaN or infinity, so those come as words.
const numericPoints = (line) => line.points.map(([x, value]) => [x, Number(value)]);
const clamped = (value) => Math.min(LARGEST_DRAWN, Math.max(-LARGEST_DRAWN, value));

function compactNumber(value, digits = 6) {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "∞");
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  const isLong = size >= 1e6 || (size > 0 && size < 1e-3);
  return isLong ? rounded.toExponential().replace("+", "") : String(rounded);
}

function shortened(text, pixels) {
  const most = Math.floor(pixels / DIGIT_WIDTH);
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

// Returns functions from a point's x and value to pixels, and the grid, labels and axes' names.
function curveFrame(chart, points, width) {
  const scaled = chart.logarithmic ? Math.log10 : clamped;
  const values = points.map(([, value]) => value).filter(Number.isFinite);
  const bottom = CURVE_HEIGHT - CURVE_MARGIN.bottom;
  const hasNan = points.some(([, value]) => Number.isNaN(value));
  const lowest = hasNan ? bottom - NAN_LANE : bottom;
  const y = new Axis(values.length ? values.map(scaled) : [0], lowest, CURVE_MARGIN.top, PADDING.y);
  const levels = values.length ? y.ticks(TICK_GAP.y * 0.7, chart.logarithmic ? 1 : 0) : [];
  const labels = levels.map((level) => compactNumber(chart.logarithmic ? 10 ** level : level, 10));
  const left = CURVE_MARGIN.left + DIGIT_WIDTH * Math.max(4, ...labels.map(({ length }) => length));
  const steps = points.map(([step]) => clamped(step));
  const x = new Axis(steps, left, width - CURVE_MARGIN.right, PADDING.x);

  const grid = levels.flatMap((level, index) => [
    svg("path", { class: "grid", d: `M${x.start} ${y.at(level)}H${x.end}` }),
    svg("text", { x: x.start - 8, y: y.at(level) + 4, "text-anchor": "end" }, labels[index]),
  ]);
  const xLabels = x.ticks(TICK_GAP.x * 0.8, steps.every(Number.isInteger) ? 1 : 0).map((tick) => {
    const place = { x: x.at(tick), y: bottom + 16, "text-anchor": "middle" };
    return svg("text", place, compactNumber(tick, 10));
  });
  const axisName = (text, transform) => {
    return svg("text", { class: "axis", transform, "text-anchor": "middle" }, text);
  };
  const yName = chart.logarithmic
    ? `${shortened(chart.title, bottom - 30)} (log)`
    : shortened(chart.title, bottom);
  return {
    xAt: (step) => x.at(step),
    yAt: (value) => y.at(scaled(value)),
    bottom,
    elements: [
      ...grid,
      ...xLabels,
      svg("path", { class: "edge", d: `M${x.start} ${bottom}H${x.end}` }),
      axisName(chart.axis, `translate(${(x.start + x.end) / 2} ${CURVE_HEIGHT - 6})`),
      axisName(yName, `translate(12 ${(bottom + CURVE_MARGIN.top) / 2}) rotate(-90)`),
    ],
  };
}

// Splits a line where a value isn't finite, and where x goes back, as after a restart.
function unbrokenParts(points) {
  const parts = [[]];
  for (const point of points) {
    const [step, value] = point;
    if (!Number.isFinite(value) || step < parts.at(-1).at(-1)?.[0]) parts.push([]);
    if (Number.isFinite(value)) parts.at(-1).push(point);
  }
  return parts.filter((part) => part.length);
}

// Returns a cross for a NaN, or an arrow at the edge for an infinity.
function notFiniteMark([step, value], frame, description) {
  const x = frame.xAt(step);
  let shape = { class: "nan", d: `M${x - 3} ${frame.bottom - 9}l6 6m0 -6l-6 6` };
  if (value > 0) shape = { class: "infinite", d: `M${x - 4} ${CURVE_MARGIN.top - 3}h8l-4 -7z` };
  if (value < 0) shape = { class: "infinite", d: `M${x - 4} ${frame.bottom - 8}h8l-4 7z` };
  return svg("path", shape, svg("title", {}, description));
}

function curveLine(line, name, className, axis, frame) {
  const points = numericPoints(line);
  const describe = ([step, value]) => `${name}: ${compactNumber(value)} at ${axis} ${step}`;
  const pixels = ([step, value]) => `${frame.xAt(step)} ${frame.yAt(value)}`;
  const parts = unbrokenParts(points);
  const path = parts.map((part) => `M${part.map(pixels).join("L")}`).join("");
  const dotted = parts.filter((part) => part.length === 1 || points.length <= MAX_DOTTED).flat();
  const dots = dotted.map((point) => {
    const place = { cx: frame.xAt(point[0]), cy: frame.yAt(point[1]), r: 2.4 };
    return svg("circle", place, svg("title", {}, describe(point)));
  });
  const notFinite = points.filter(([, value]) => !Number.isFinite(value));
  const marks = withoutOverlaps(notFinite, null, ([step, value]) => {
    return [value, Math.floor(frame.xAt(step) / (2 * MARK_SIZE))];
  });
  return svg(
    "g",
    { class: className },
    svg("path", { class: "line", d: path }),
    dots,
    marks.map((point) => notFiniteMark(point, frame, describe(point))),
  );
}

function legendRows(line, colour, hasBaselines) {
  const lastValue = (drawn) => (drawn ? compactNumber(Number(drawn.points.at(-1)[1]), 4) : "none");
  const own = line.remarks.join("; ");
  const baselines = (line.baseline?.remarks ?? []).filter((text) => !line.remarks.includes(text));
  const remarks = [own, baselines.length && `Baseline: ${baselines.join("; ")}`].filter(Boolean);
  const name = html("th", { scope: "row" }, span(`swatch ${colour}`), line.name);
  const baseline = hasBaselines && html("td", { class: "faint" }, lastValue(line.baseline));
  const wide = { class: "remark faint", colspan: hasBaselines ? 3 : 2 };
  return [
    html("tr", {}, name, html("td", {}, lastValue(line)), baseline),
    ...remarks.map((text) => html("tr", {}, html("td", wide, text))),
  ];
}

function curveLegend(lines) {
  const hasBaselines = lines.some((line) => line.baseline);
  const titles = hasBaselines ? ["Series", "Last", "Baseline"] : ["Series", "Last"];
  const headings = titles.map((title) => html("th", { class: "label", scope: "col" }, title));
  const rows = lines.map((line, index) => legendRows(line, `series-${index}`, hasBaselines));
  return html("table", {}, html("tr", {}, headings), rows);
}

function curveChart(chart, width) {
  const { title, axis, lines, sources } = chart;
  const drawn = lines.flatMap((line) => (line.baseline ? [line, line.baseline] : [line]));
  const frame = curveFrame(chart, drawn.flatMap(numericPoints), width);
  const baselines = lines.map(({ name, baseline }, index) => {
    const className = `series-${index} before`;
    return baseline && curveLine(baseline, `the baseline's ${name}`, className, axis, frame);
  });
  const own = lines.map((line, index) => {
    return curveLine(line, line.name, `series-${index}`, axis, frame);
  });
  const files = html("small", { class: "faint" }, sources.join(", "));
  const label = `${title} by ${axis}`;
  const size = { width, height: CURVE_HEIGHT };
  const attributes = { class: "chart", ...size, role: "img", "aria-label": label };
  return html(
    "figure",
    { class: "curve" },
    html("figcaption", {}, html("b", {}, title), files),
    svg("svg", attributes, frame.elements, baselines, own),
    curveLegend(lines),
  );
}
