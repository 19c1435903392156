"""Synthetic journals, for testing what reads them, and a user for the dashboard."""

import asyncio
import json
import random
import time

from arbor.config.schema.config import Config
from arbor.tree import digest, events as ev, fold
from arbor.tree.journal import append_line
from arbor.tree.records import ROOT, Code, Measurement, Usage, Verdict
from arbor.tree.session import SESSIONS, Session
from arbor.tree.tree import Tree

HOSTILE = (
    "=1+1 <script>window.hacked=1</script><img src=x onerror=window.hacked=1> "
    "[bold]loud[/bold] [/oops] \x1b[31mred\x1b]0;title\x07 | `tick` ![x](y) {{7*7}} :smile:"
)
DEFAULT_TASK = {
    "goal": "Raise accuracy",
    "eval": {"dev": "sh eval.sh dev", "test": "sh eval.sh test"},
}
SECONDS_PER_EVENT = 3
NODES_PER_DIRECTION = 25


class Journal:
    """A study whose events are written as the engine would write them."""

    def __init__(self, repo, run="demo", sealed=True, task=None, **settings):
        self.session = Session(repo / SESSIONS / run)
        self.session.path.mkdir(parents=True)
        self._length = 0
        self._commits = 0
        # What a dev run leaves, and what any run reports beside its score.
        self.files_of = lambda score: {}
        self.metrics_of = lambda score: {}
        config = Config(task=DEFAULT_TASK | (task or {}), **settings)
        started = ev.Started(
            at=time.time(),
            id="x",
            run=run,
            repo=str(repo),
            base="b" * 40,
            trunk=f"research/{run}/trunk",
            code=self._new_code(),
            sealed=sealed,
            config=config.without_secrets(),
        )
        self._write(started)
        self.tree = Tree(started)

    def _write(self, event):
        line = event.model_dump_json().encode()
        self._length = append_line(self.session.journal, self._length, line)

    def _new_code(self):
        self._commits += 1
        return Code(commit=f"{self._commits:040x}", tree=f"tree{self._commits}")

    def add(self, event):
        clock = self.tree.clock + SECONDS_PER_EVENT
        stamped = event.model_copy(update={"clock": clock, "at": time.time()})
        self._write(stamped)
        fold.apply(self.tree, stamped)
        return event

    def measure(self, id, split, scores, purpose, files=None):
        """Add a run for each score. Each leaves `files`, a dict of names and contents."""
        for score in scores:
            seed = len(self.tree.measurements)
            key = f"run{seed}"
            run_files = self.files_of(score) if purpose == "screen" else files or {}
            for name, content in run_files.items():
                path = self.session.run_files.folder(key) / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            run = Measurement(
                key=key,
                node=id,
                tree=self.tree.nodes[id].code.tree,
                split=split,
                seed=seed,
                score=score,
                seconds=2,
                purpose=purpose,
                metrics=self.metrics_of(score),
                files={name: digest(content) for name, content in run_files.items()},
            )
            self.add(ev.Measured(measurement=run))

    def baseline(self, dev, test=()):
        self.measure(ROOT, "dev", [dev], "screen")
        commit = self.tree.root.code.commit
        self.add(ev.Baselined(commit=commit, dev=dev, direction=self.tree.direction))
        self.measure(ROOT, "test", test, "trunk")
        return self

    def propose(self, hypothesis, parent=ROOT, **fields):
        """Add a node, and return its id."""
        id = self.tree.next_id(self.tree.nodes[parent])
        self.add(ev.Proposed(node=id, parent=parent, hypothesis=hypothesis, **fields))
        return id

    def begin(self, id):
        source = self.tree.source_of(self.tree.nodes[id])
        self.add(ev.Began(node=id, base=source.commit))

    def bring_to_the_gate(self, id, dev, said="Edited the model.", cost=0.02):
        """Add an experiment as far as its score on dev."""
        self.begin(id)
        self._implement(id, said, cost)
        self._score_on_dev(id, dev)

    def run(
        self,
        id,
        dev,
        test=(),
        merge=False,
        fresh=(),
        said="Edited the model.",
        cost=0.02,
        carry=False,
        refusal=None,
        won_in=None,
    ):
        """Add one whole experiment. `said` is its report, insight, diff and transcript."""
        self.bring_to_the_gate(id, dev, said, cost)
        self.measure(id, "test", test, "contest")

        if test or merge:
            verdict = self._verdict(id, test, merge, carry, refusal)
            verdict = verdict.model_copy(update={"objective": won_in})
            self.add(ev.Judged(node=id, verdict=verdict))
            reason = verdict.reason
        elif dev is None:
            reason = f"The evaluation crashed: {said}"
        else:
            reason = "It did not beat trunk on dev."

        if merge:
            self.add(ev.Merged(node=id))
            self.measure(id, "test", fresh, "trunk")
        elif carry:
            self.add(ev.Carried(node=id))
        else:
            status = "failed" if dev is None else "done"
            self.add(ev.Closed(node=id, status=status, reason=reason, public_reason="not merged"))
        self.add(ev.Reflected(node=id, insights={id: f"Learned: {said}", ROOT: f"So far: {said}"}))

    def _implement(self, id, report, cost):
        usage = Usage(input_tokens=900, output_tokens=100, cost=cost)
        self.add(ev.Acted(node=id, text=report))
        self.add(ev.Spent(role="executor", node=id, model="m", usage=usage))
        self.add(ev.Implemented(node=id, code=self._new_code(), report=report))
        self._write_node_files(id, report)

    def _score_on_dev(self, id, dev):
        self.measure(id, "dev", [dev], "screen")
        node = self.tree.nodes[id]
        recorded = ev.Recorded(
            node=id,
            code=node.code,
            base=node.base,
            commit=node.code.commit,
            dev=dev,
            branch=f"research/{self.tree.run}/n{id}",
            experiment=f"{self.tree.run}-n{id}",
        )
        self.add(recorded)

    def _verdict(self, id, test, merge, carry, refusal):
        if merge:
            reason = "It beat trunk."
        elif carry:
            reason = "It is likely a gain."
        else:
            reason = refusal or "The gain is within the noise."
        gain = None
        if test:
            gain = self.tree.objective.gain(self.tree.trunk.test, self.tree.nodes[id].test)
        interval = (gain - 0.01, gain + 0.01) if len(test) > 1 else None
        return Verdict(
            merge=merge,
            carry=carry,
            reason=reason,
            gain=gain,
            interval=interval,
            confidence=0.95,
            is_within_noise=bool(refusal),
        )

    def _write_node_files(self, id, text):
        folder = self.session.node_dir(id)
        folder.mkdir(parents=True, exist_ok=True)
        header = "diff --git a/model.py b/model.py\n--- a/model.py\n+++ b/model.py\n@@ -1 +1 @@\n"
        (folder / "diff.patch").write_text(f"{header}-old\n+{text}\n", encoding="utf-8")

        function = {"name": "shell", "arguments": '{"command": "ls"}'}
        call = {"id": "c", "type": "function", "function": function}
        messages = [
            {"role": "user", "content": [{"type": "text", "text": "Implement the hypothesis."}]},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "model.py"},
            {"role": "assistant", "content": text},
        ]
        lines = [json.dumps(message) + "\n" for message in messages]
        (folder / "transcript.jsonl").write_text("".join(lines))

    def stop(self, reason="max_cycles", detail=""):
        self.add(ev.Stopped(reason=reason, detail=detail))
        return self


def small(repo, **settings):
    """Return a study with a merge, a refusal, a failure, a prune and an idea still pending."""
    journal = Journal(repo, **settings).baseline(0.5, [0.49, 0.5, 0.51])
    features = journal.propose("Better features", is_direction=True)
    winner = journal.propose("Add the hour of day", features)
    journal.run(winner, 0.6, [0.6, 0.62], merge=True, fresh=[0.58, 0.6])
    journal.run(journal.propose("Encode each day", features), 0.7, [0.59, 0.61])
    models = journal.propose("Larger models", is_direction=True)
    journal.run(journal.propose("A deep network", models), None)
    journal.add(ev.Pruned(node=models, lesson="Too slow for the time limit."))
    journal.propose("Add the weather", features)
    return journal


def worse_in_the_end(repo):
    """Return a study whose winner on dev and test loses on the final split."""
    splits = {split: f"sh eval.sh {split}" for split in ("dev", "test", "final")}
    journal = Journal(repo, task={"eval": splits}).baseline(0.5, [0.49, 0.5, 0.51])
    journal.run(journal.propose("Add the hour of day"), 0.7, [0.69, 0.71], merge=True)
    journal.measure(ROOT, "final", [0.49, 0.51], "final")
    journal.measure("1", "final", [0.43, 0.45], "final")
    return journal.stop()


def _loss_curve(score):
    rows = [f"{step}\t{score**-1 / step**score}" for step in range(1, 40)]
    return {"files/dvclive/loss.tsv": "\n".join(["step\tloss", *rows]).encode()}


def varied(repo):
    """Return a study with an audit, a second objective, curves, a carried node and a rival line."""
    journal = Journal(repo, task={"objectives": {"seconds": "minimize"}})
    journal.metrics_of = lambda score: {"seconds": round(100 * score**2)}
    journal.files_of = _loss_curve
    journal.add(ev.Audited(probes=9, holes=[]))
    journal.baseline(0.5, [0.49, 0.5, 0.51])
    journal.run(journal.propose("Add the hour of day"), 0.6, [0.6, 0.62], merge=True)
    journal.run(journal.propose("Add the weather"), 0.61, [0.61, 0.62], carry=True)
    journal.run(journal.propose("Boosted trees", start_from=ROOT), 0.55)
    return journal.stop()


def hostile(repo):
    """Return a study with hostile text wherever a user, a model or an evaluator can put words."""
    journal = Journal(repo, task={"goal": HOSTILE, "metric": {"name": HOSTILE}})
    journal.baseline(0.5, [0.5])
    journal.run(journal.propose(HOSTILE), 0.6, [0.6], merge=True, said=HOSTILE)
    journal.run(journal.propose(HOSTILE), None, said=HOSTILE)
    journal.run(journal.propose(HOSTILE, choices={HOSTILE: HOSTILE}), 0.4, said=HOSTILE)
    journal.add(ev.Pruned(node="3", lesson=HOSTILE))
    journal.add(ev.Steered(text=HOSTILE))
    journal.add(ev.Noted(text=HOSTILE))
    journal.begin(journal.propose(HOSTILE))
    journal.add(ev.Acted(node="4", text=HOSTILE))
    journal.add(ev.Asked(node=journal.propose(HOSTILE), text=HOSTILE))
    return journal


def large(repo, nodes=500, **settings):
    """Return a study of this many nodes, with scores that are random but always the same."""
    rng = random.Random(0)
    journal = Journal(repo, coordinator={"max_cycles": nodes}, **settings)
    journal.baseline(0.5, [0.495, 0.5, 0.505])
    for index in range(nodes):
        if index % NODES_PER_DIRECTION == 0:
            title = f"Direction {index // NODES_PER_DIRECTION + 1}"
            direction = journal.propose(title, is_direction=True)
            continue
        hypothesis = f"Idea {index}: " + "change one part of the model and see what it does " * 4
        id = journal.propose(hypothesis, direction)
        gain = rng.gauss(-0.02, 0.015)
        true_test = journal.tree.trunk.test + 0.8 * gain
        test = [rng.gauss(true_test, 0.004) for _ in range(3)] if gain > 0 else []
        crashes = rng.random() < 0.04 and gain < 0
        dev = None if crashes else journal.tree.trunk.dev + gain
        journal.run(id, dev, test, merge=gain > 0.008)
    return journal


class Driver:
    """A user who types into the dashboard, and reads what is really on its screen."""

    def __init__(self, pilot):
        self.pilot = pilot

    def screen(self):
        """Return the screen's text, with single spaces between words."""
        strips = self.pilot.app.screen._compositor.render_strips()
        text = " ".join(strip.text for strip in strips)
        return " ".join(text.split())

    async def types(self, *lines):
        for line in lines:
            self.pilot.app.query_one("#line").value = line
            await self.pilot.press("enter")

    async def sees(self, *parts):
        """Wait up to two minutes until all of these are on the screen."""
        for _ in range(1200):
            missing = [part for part in parts if part not in self.screen()]
            if not missing:
                return
            await asyncio.sleep(0.1)
        raise AssertionError(f"{missing} never showed in: {self.screen()}")
