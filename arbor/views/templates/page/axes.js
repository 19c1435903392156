// Scales, ticks and grid lines, for the charts of scores and for the training curves.

// In pixels.
const MARGIN = { left: 16, right: 14, top: 12, bottom: 24 };
const DIGIT_WIDTH = 7;
const TICK_GAP = { x: 64, y: 28 };
const MARK_SIZE = 4; // marks that are closer cover one another

// The room at each end of an axis, as a share of its range, or of its one value if it is flat.
const PADDING = { x: 0.03, y: 0.08, flat: 0.05 };

// Writes a round value without the error of floating point: 0.3, and not 0.30000000000000004.
const tickLabel = (value) => String(Number(value.toPrecision(12)));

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

// Returns both axes, with the grid lines and labels of the vertical one.
function chartFrame(width, height, xValues, yValues) {
  const y = new Axis(yValues, height - MARGIN.bottom, MARGIN.top, PADDING.y);
  const levels = y.ticks(TICK_GAP.y);
  const digits = Math.max(3, ...levels.map((level) => tickLabel(level).length));
  const x = new Axis(xValues, MARGIN.left + DIGIT_WIDTH * digits, width - MARGIN.right, PADDING.x);

  const gridLines = levels.map((level) => {
    return svg("path", { class: "grid", d: `M${x.start} ${y.at(level)}H${x.end}` });
  });
  const yLabels = levels.map((level) => {
    const place = { x: x.start - 8, y: y.at(level) + 4, "text-anchor": "end" };
    return svg("text", place, tickLabel(level));
  });
  return { x, y, grid: [...gridLines, ...yLabels] };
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
