// Explains the page's marks, colours and terms: below the charts, and in the Legend tab.

const sampleLine = (className) => svg("path", { class: `line ${className}`, d: "M-9 0h18" });

// Each entry has a selector that finds its mark in the charts, a sample of the mark, and its words.
function chartKeys() {
  const splits = Object.entries(glossary.splits).map(([split, meaning]) => {
    const swatch = { class: `swatch ${split}`, x: -7, y: -4, width: 14, height: 8, rx: 2 };
    return [`.${split}`, svg("rect", swatch), `${split}: ${meaning}`];
  });
  return [
    ...splits,
    [".line.trunk", sampleLine("trunk"), "trunk: the baseline with all that is merged"],
    [".line.carried", sampleLine("carried"), "trunk with the carried changes"],
    [".dot.merged", dotShape("merged", 0, 0), "the baseline, or merged"],
    [".dot.carried", dotShape("carried", 0, 0), "carried: built on, but not proven"],
    [".dot.other", dotShape("other", 0, 0), "not merged"],
    [".noise", barShape(0, -6, 6), "range of its noise"],
    [".cross", svg("g", { class: "unscored" }, crossShape(0, 0)), "no score"],
    [".arrow", arrowShape(0, -3, 7), "off the scale"],
  ];
}

function keyElement([, sample, words]) {
  const box = { class: "chart", width: 18, height: 14, viewBox: "-9 -7 18 14" };
  return span("key", svg("svg", { ...box, "aria-hidden": true }, sample), words);
}

// Lists the marks that the charts have at this step.
function drawChartLegend() {
  const keys = chartKeys().filter(([selector]) => byId("chart").querySelector(selector));
  const selectors = keys.map(([selector]) => selector);
  redraw(byId("legend"), selectors, () => [
    keys.map(keyElement),
    span("key", "Left to right: experiments, as they ended"),
  ]);
}

function legendSection(title, entries) {
  const items = entries.map(([term, meaning]) => [html("dt", {}, term), html("dd", {}, meaning)]);
  return [html("h2", {}, title), html("dl", { class: "terms" }, items)];
}

function kindSample(kind) {
  return html("span", { class: "sample", "data-kind": kind }, span("bud"), kindPill(kind));
}

function legendContent() {
  const { kinds, tags, splits, terms, standings } = glossary;
  const kindEntries = Object.keys(kinds).map((kind) => [kindSample(kind), kinds[kind].meaning]);
  const tagEntries = Object.values(tags).map((tag) => [explainedPill("tag", tag), tag.meaning]);
  const standingEntries = Object.entries(standings).map(([standing, meaning]) => {
    return [pill(standing, standing === "none" ? "nothing merged" : standing), meaning];
  });
  return [
    legendSection("Nodes", [...kindEntries, ...tagEntries]),
    legendSection("Scores", [...Object.entries(splits), ...Object.entries(terms)]),
    legendSection("The result", standingEntries),
    legendSection("Colours of numbers", [
      [span("good", "green"), "better than what it is compared with, proven or not"],
      [span("bad", "red"), "the study's result is worse than the baseline"],
      [span("faint", "grey"), "no better, or given up for a gain in another metric"],
    ]),
  ];
}
