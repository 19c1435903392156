// Draws the header: the study's state, its budgets, what needs attention, and its result.

// Returns the state to show. What the page knows of itself comes before what it heard of the study.
function shownState() {
  if (view.step !== null) return "replay";
  if (connection.status === "open" || study.ended) return study.state;
  return connection.status === "saved" ? "snapshot" : "disconnected";
}

function snapshotNotice() {
  const text =
    `This is a saved copy from ${formatTime(connection.lastHeard)}. It does not update. ` +
    `The study's state was then “${study.state}”. For a live page, run:`;
  return { text, commands: [study.reopen] };
}

function lostServerNotice() {
  const cause = connection.error
    ? `This page's server can't read the study: ${connection.error}\n`
    : "This page's server is gone, or doesn't answer. ";
  const text =
    `${cause}You see the study as of ${formatTime(connection.lastHeard)}, when its state was ` +
    `“${study.state}”. It may have changed since. The page keeps trying. ` +
    "For a live page, run this, and open the new address that it prints:";
  return { text, commands: [study.reopen] };
}

// Returns what the user must know at once, as { text, commands }, or null.
function shownNotice() {
  if (connection.status === "lost") return lostServerNotice();
  if (connection.status === "saved" && !study.ended) return snapshotNotice();
  return view.step === null ? study.notice : null;
}

function drawState() {
  const state = shownState();
  const isLive = view.step === null && connection.status === "open";
  document.body.classList.toggle("live", isLive);
  byId("state").dataset.kind = state.split(":")[0];
  redraw(byId("state"), state, () => [state]);
  const age = connection.status === "open" ? "" : `as of ${formatTime(connection.lastHeard)}`;
  byId("as-of").textContent = age;
}

function drawNotice() {
  const notice = shownNotice();
  byId("notice").hidden = !notice;
  redraw(byId("notice"), notice, () => {
    return notice ? [html("p", {}, withCode(notice.text)), notice.commands.map(command)] : [];
  });
}

function headerFigure(label, ...value) {
  return html("div", { class: "figure" }, html("div", { class: "label" }, label), ...value);
}

function meterFigure([label, used, limit, share]) {
  return headerFigure(
    capitalised(label),
    html("b", {}, used),
    limit && span("faint", ` of ${limit}`),
    share !== null && html("div", { class: "bar", style: `--share: ${100 * share}%` }),
  );
}

function verdictFigure({ standing, verdict }) {
  const meaning = html("small", { class: "faint" }, glossary.standings[standing]);
  return html("div", { class: "figure verdict" }, pill(standing, verdict), " ", meaning);
}

function scoreFigure({ label, before, after, change, tone, note }) {
  return headerFigure(
    label,
    after ? [span("faint", `${before} → `), html("b", {}, after)] : html("b", {}, before),
    change && [" ", span(`change ${tone}`, change)],
    note && [" ", html("small", { class: "faint" }, note)],
  );
}

function carriedFigure(ids) {
  const meaning = "Carried changes probably help, but are not proven. They are not in the result.";
  const count = pill("carried", `${ids.length} carried`);
  const explanation = html("small", { class: "faint" }, meaning);
  return html("div", { class: "figure verdict" }, count, " ", explanation);
}

function drawHeader() {
  drawState();
  drawNotice();
  const meters = view.step === null ? study.meters : studyFields.meters;
  redraw(byId("meters"), meters, () => meters.map(meterFigure));

  const { standing, verdict, scores, carried } = studyFields;
  redraw(byId("headline"), [standing, verdict, scores, carried], () => [
    verdictFigure({ standing, verdict }),
    scores.map(scoreFigure),
    carried.length > 0 && carriedFigure(carried),
  ]);
}
