"use strict";
// Makes elements. A study's words enter the page only as text nodes.

const $ = (id) => document.getElementById(id);
const KINDS = { merged: "merged", carried: "carried", held: "held for you", running: "running", pending: "pending", done: "not merged", failed: "failed", pruned: "pruned" };

function dressed(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}
const el = (tag, attributes, ...children) => dressed(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => dressed(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const span = (className, ...children) => el("span", { class: className }, ...children);
const pill = (kind, text = KINDS[kind] ?? kind) => el("span", { class: "pill", "data-kind": kind }, text);
const faint = (text) => el("p", { class: "faint" }, text);
const command = (line) => el("pre", { class: "command" }, line);
const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));
const clock = (seconds) => new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

// Builds again only when the content differs. What has a data-key keeps its focus, and stays open or shut.
function fill(element, content, build) {
  const key = JSON.stringify(content);
  if (element.shown === key) return;
  element.shown = key;
  const keyed = () => [...element.querySelectorAll("[data-key]")];
  const before = new Map(keyed().map((it) => [it.dataset.key, { open: it.open, focused: it.contains(document.activeElement) }]));
  element.replaceChildren();
  dressed(element, {}, build());
  for (const it of keyed()) {
    const was = before.get(it.dataset.key);
    if (was?.open !== undefined) it.open = was.open;
    if (was?.focused) (it.querySelector("summary") ?? it).focus({ preventScroll: true });
  }
}
