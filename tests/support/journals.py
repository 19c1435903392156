"""Synthetic journals, for testing what reads them, and a user for the dashboard."""

import asyncio
import json
import random
import time

from arbor.config.schema.config import Config
from arbor.tree import events as ev
from arbor.tree.journal import append_line
from arbor.tree.records import ROOT, Code, Measurement, Usage, Verdict
from arbor.tree.session import SESSIONS, Session, digest
from arbor.tree.tree import Tree

HOSTILE = (
    "=1+1 <script>window.hacked=1</script><img src=x onerror=window.hacked=1> [bold]loud[/bold] [/oops] "
    "\x1b[31mred\x1b]0;title\x07 | `tick` ![x](y) {{7*7}} :smile:"
)


class Journal:
    """Writes a study's events as the engine would."""

    def __init__(self, repo, run="demo", sealed=True, task=None, **settings):
        task = {
            "goal": "Raise accuracy",
            "eval": {"dev": "sh eval.sh dev", "test": "sh eval.sh test"},
        } | (task or {})
        self.session = Session(repo / SESSIONS / run)
        self.session.path.mkdir(parents=True)
        self._length = self._commits = 0
        self.files_of = self.metrics_of = (
            lambda score: {}
        )  # what a run leaves and reports beside its score
        started = ev.Started(
            at=time.time(),
            id="x",
            run=run,
            repo=str(repo),
            base="b" * 40,
            trunk=f"research/{run}/trunk",
            code=self._code(),
            sealed=sealed,
            config=Config(task=task, **settings).without_secrets(),
        )
        self.tree = Tree(self._write(started))

    def _write(self, event):
        self._length = append_line(
            self.session.journal, self._length, event.model_dump_json().encode()
        )
        return event

    def _code(self):
        self._commits += 1
        return Code(commit=f"{self._commits:040x}", tree=f"tree{self._commits}")

    def add(self, event):
        clock = self.tree.clock + 3
        self.tree.apply(self._write(event.model_copy(update={"clock": clock, "at": time.time()})))
        return event

    def measure(self, id, split, scores, purpose):
        for score in scores:
            seed, tree = len(self.tree.measurements), self.tree.nodes[id].code.tree
            files = self.files_of(score) if purpose == "screen" else {}
            for name, content in files.items():
                (path := self.session.eval_dir(f"run{seed}") / name).parent.mkdir(parents=True)
                path.write_bytes(content)
            run = Measurement(
                key=f"run{seed}",
                node=id,
                tree=tree,
                split=split,
                seed=seed,
                score=score,
                seconds=2,
                purpose=purpose,
                metrics=self.metrics_of(score),
                files={name: digest(content) for name, content in files.items()},
            )
            self.add(ev.Measured(measurement=run))

    def baseline(self, dev, test=()):
        self.measure(ROOT, "dev", [dev], "screen")
        self.add(
            ev.Baselined(commit=self.tree.root.code.commit, dev=dev, direction=self.tree.direction)
        )
        self.measure(ROOT, "test", test, "trunk")
        return self

    def propose(self, hypothesis, parent=ROOT, **fields):
        id = self.tree.next_id(self.tree.nodes[parent])
        return self.add(ev.Proposed(node=id, parent=parent, hypothesis=hypothesis, **fields)).node

    def begin(self, id):
        self.add(ev.Began(node=id, base=self.tree.source_of(self.tree.nodes[id]).commit))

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
    ):
        """One whole experiment. `said` is its report, insight, diff and transcript."""
        self.begin(id)
        self.add(ev.Acted(node=id, text=said))
        self.add(
            ev.Spent(
                role="executor",
                node=id,
                model="m",
                usage=Usage(input_tokens=900, output_tokens=100, cost=cost),
            )
        )
        code, base = self._code(), self.tree.nodes[id].base
        self.add(ev.Implemented(node=id, code=code, report=said))
        self._files(id, said)
        self.measure(id, "dev", [dev], "screen")
        names = {
            "branch": f"research/{self.tree.run}/n{id}",
            "experiment": f"{self.tree.run}-n{id}",
        }
        self.add(ev.Recorded(node=id, code=code, base=base, commit=code.commit, dev=dev, **names))
        self.measure(id, "test", test, "contest")
        reason = (
            f"The evaluation crashed: {said}" if dev is None else "It did not beat trunk on dev."
        )
        if test or merge:
            reason = (
                "It beat trunk."
                if merge
                else "It is likely a gain."
                if carry
                else refusal or "The gain is within the noise."
            )
            gain = (
                self.tree.objective.gain(self.tree.trunk.test, self.tree.nodes[id].test)
                if test
                else None
            )
            interval = (gain - 0.01, gain + 0.01) if len(test) > 1 else None
            verdict = Verdict(
                merge=merge,
                carry=carry,
                reason=reason,
                gain=gain,
                interval=interval,
                confidence=0.95,
            )
            self.add(ev.Judged(node=id, verdict=verdict))
        if merge:
            self.add(ev.Merged(node=id))
            self.measure(id, "test", fresh, "trunk")
        elif carry:
            self.add(ev.Carried(node=id))
        else:
            status = "failed" if dev is None else "done"
            self.add(ev.Closed(node=id, status=status, reason=reason, public_reason="not merged"))
        self.add(ev.Reflected(node=id, insights={id: f"Learned: {said}", ROOT: f"So far: {said}"}))

    def _files(self, id, said):
        folder = self.session.node_dir(id)
        folder.mkdir(parents=True, exist_ok=True)
        diff = f"diff --git a/model.py b/model.py\n--- a/model.py\n+++ b/model.py\n@@ -1 +1 @@\n-old\n+{said}\n"
        call = {
            "id": "c",
            "type": "function",
            "function": {"name": "shell", "arguments": '{"command": "ls"}'},
        }
        messages = [
            {"role": "user", "content": [{"type": "text", "text": "Implement the hypothesis."}]},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "model.py"},
            {"role": "assistant", "content": said},
        ]
        (folder / "diff.patch").write_text(diff, encoding="utf-8")
        (folder / "transcript.jsonl").write_text(
            "".join(json.dumps(message) + "\n" for message in messages)
        )

    def stop(self, reason="max_cycles", detail=""):
        self.add(ev.Stopped(reason=reason, detail=detail))
        return self


def small(repo, **settings):
    """Two directions: a merge, a refusal at the gate, a failure, a prune and an idea still pending."""
    journal = Journal(repo, **settings).baseline(0.5, [0.49, 0.5, 0.51])
    features = journal.propose("Better features", is_direction=True)
    journal.run(
        journal.propose("Add the hour of day", features),
        0.6,
        [0.6, 0.62],
        merge=True,
        fresh=[0.58, 0.6],
    )
    journal.run(journal.propose("Encode each day", features), 0.7, [0.59, 0.61])
    models = journal.propose("Larger models", is_direction=True)
    journal.run(journal.propose("A deep network", models), None)
    journal.add(ev.Pruned(node=models, lesson="Too slow for the time limit."))
    journal.propose("Add the weather", features)
    return journal


def worse_in_the_end(repo):
    """A winner on dev and test that loses on the final split."""
    splits = {split: f"sh eval.sh {split}" for split in ("dev", "test", "final")}
    journal = Journal(repo, task={"eval": splits}).baseline(0.5, [0.49, 0.5, 0.51])
    journal.run(journal.propose("Add the hour of day"), 0.7, [0.69, 0.71], merge=True)
    journal.measure(ROOT, "final", [0.49, 0.51], "final")
    journal.measure("1", "final", [0.43, 0.45], "final")
    return journal.stop()


def varied(repo):
    """An audit, a second objective, curves, a carried node and a rival line."""
    journal = Journal(repo, task={"objectives": {"seconds": "minimize"}})
    journal.metrics_of = lambda score: {"seconds": round(100 * score**2)}
    journal.files_of = lambda score: {
        "files/dvclive/loss.tsv": "\n".join(
            ["step\tloss", *(f"{n}\t{score**-1 / n**score}" for n in range(1, 40))]
        ).encode()
    }
    journal.add(ev.Audited(probes=9, holes=[]))
    journal.baseline(0.5, [0.49, 0.5, 0.51])
    journal.run(journal.propose("Add the hour of day"), 0.6, [0.6, 0.62], merge=True)
    journal.run(journal.propose("Add the weather"), 0.61, [0.61, 0.62], carry=True)
    journal.run(journal.propose("Boosted trees", start_from=ROOT), 0.55)
    return journal.stop()


def hostile(repo):
    """The hostile text, wherever a user, a model or an evaluator can put words."""
    journal = Journal(repo, task={"goal": HOSTILE, "metric": {"name": HOSTILE}}).baseline(
        0.5, [0.5]
    )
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
    draw = random.Random(0)
    journal = Journal(repo, coordinator={"max_cycles": nodes}, **settings).baseline(
        0.5, [0.495, 0.5, 0.505]
    )
    while (made := len(journal.tree.nodes) - 1) < nodes:
        if not made % 25:
            parent = journal.propose(f"Direction {made // 25 + 1}", is_direction=True)
            continue
        id = journal.propose(
            f"Idea {made}: " + "change one part of the model and see what it does " * 4, parent
        )
        gain = draw.gauss(-0.02, 0.015)
        dev, test = journal.tree.trunk.dev + gain, journal.tree.trunk.test + 0.8 * gain
        runs = [draw.gauss(test, 0.004) for _ in range(3)] if gain > 0 else []
        journal.run(
            id, None if draw.random() < 0.04 and gain < 0 else dev, runs, merge=gain > 0.008
        )
    return journal


class Driver:
    """Types into the dashboard, and reads what is really on its screen."""

    def __init__(self, pilot):
        self.pilot = pilot

    def screen(self):
        return " ".join(
            " ".join(
                strip.text for strip in self.pilot.app.screen._compositor.render_strips()
            ).split()
        )

    async def types(self, *lines):
        for line in lines:
            self.pilot.app.query_one("#line").value = line
            await self.pilot.press("enter")

    async def sees(self, *parts):
        for _ in range(1200):
            if not (missing := [part for part in parts if part not in self.screen()]):
                return
            await asyncio.sleep(0.1)
        raise AssertionError(f"{missing} never showed in: {self.screen()}")
