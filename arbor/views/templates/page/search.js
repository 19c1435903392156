// Finds nodes by any words that their row or their Node tab shows.

const EXCERPT = { before: 30, after: 70 }; // characters around a match

function searchWords() {
  return byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
}

function rowText(node) {
  const cells = node.cells.flatMap(([text, note]) => [text, note]);
  const tags = tagsOf(node).map((tag) => tag.name);
  return [node.id, node.title, kindName(node.kind), ...tags, ...cells].join(" ").toLowerCase();
}

function hasAllWords(node, words) {
  if (!words.length) return true;
  const details = node.labels.map((label) => node[label]).join(" ");
  const text = `${rowText(node)} ${details.toLowerCase()}`;
  return words.every((word) => text.includes(word));
}

// Returns the piece of a node's details that shows why it matches, or null if its row does.
function matchExcerpt(node, words) {
  const word = words.find((word) => !rowText(node).includes(word));
  if (!word) return null;
  const label = node.labels.find((label) => node[label].toLowerCase().includes(word));
  const text = node[label];
  const start = text.toLowerCase().indexOf(word);
  const end = start + word.length;
  const from = Math.max(0, start - EXCERPT.before);
  const to = end + EXCERPT.after;
  return {
    before: `${label}: ${from > 0 ? "…" : ""}${text.slice(from, start)}`,
    match: text.slice(start, end),
    after: `${text.slice(end, to)}${to < text.length ? "…" : ""}`,
  };
}
