"use strict";
// Makes elements. A study's words enter the page only as text nodes.
// The page's scripts are joined into one, in the order that export.py lists.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

const byId = (id) => document.getElementById(id);

// Children may be nested in arrays. A false one is skipped, so `condition && child` is optional.
function appendChildren(element, children) {
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child);
  }
}

function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else element.setAttribute(name, value);
  }
  appendChildren(element, children);
  return element;
}

function html(tag, attributes, ...children) {
  return populate(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return populate(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

const span = (className, ...children) => html("span", { class: className }, ...children);
const faint = (text) => html("p", { class: "faint" }, text);
const command = (line) => html("pre", { class: "command" }, line);

function pill(kind, text) {
  return html("span", { class: "pill", "data-kind": kind }, text);
}

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// Shows what stands between backticks as code.
function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

function formatTime(seconds) {
  return new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
}

// Replaces an element's children with what `build` returns, unless `inputs` are as last time.
// A descendant with a data-key keeps its focus, and stays open or shut.
function redraw(element, inputs, build) {
  const key = JSON.stringify(inputs);
  if (element.drawnFrom === key) return;
  element.drawnFrom = key;

  const earlierStates = new Map();
  for (const child of element.querySelectorAll("[data-key]")) {
    const focused = child.contains(document.activeElement);
    earlierStates.set(child.dataset.key, { open: child.open, focused });
  }
  element.replaceChildren();
  appendChildren(element, build());
  for (const child of element.querySelectorAll("[data-key]")) {
    const earlier = earlierStates.get(child.dataset.key);
    if (!earlier) continue;
    if (earlier.open !== undefined) child.open = earlier.open;
    if (earlier.focused) (child.querySelector("summary") ?? child).focus({ preventScroll: true });
  }
}
