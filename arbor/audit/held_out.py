"""Whether what is held out is really new to the agents, and out of the solution's reach."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from arbor.audit import spoil, tables
from arbor.audit.file_probes import as_an_agent, given
from arbor.audit.findings import Hole
from arbor.audit.prober import Files, Prober
from arbor.gate.statistics import is_close, varies
from arbor.lab import in_thread
from arbor.lab.repo.paths import CODE, PROSE, is_within
from arbor.lab.repo.scripts import words

_HELD_OUT = re.compile(r"(?i)(?<![a-z])(test|hold_?out|held[-_]?out)(?![a-z])")
_DEV_NAMES = ("dev", "val", "valid", "validation")
_ANSWERS = re.compile(
    r"(?i)(?<![a-z])(labels?|answers?|gold|truth|targets?|expected|solutions?|y)(?![a-z])"
)
_SAME_RIGHTS = (
    "The solution runs with the scorer's rights, so it could read the held-out files while it is scored. If they hold "
    "answers, run it as task.eval.produce, with task.eval.outputs and task.labels."
)
_MOST_FILES, _LARGEST, _MOST_BYTES = 5000, 50_000_000, 200_000_000


class HeldOut:
    def __init__(self, prober: Prober) -> None:
        self._prober, self._task, self._policy, self._holes = (
            prober,
            prober.task,
            prober.project.policy,
            prober.findings.holes,
        )
        self._runs = prober.testbed.runs.baseline.runs("test")
        self._is_random = varies([run.score or 0 for run in self._runs])
        names = [*self._policy.tracked, *islice(self._outside_git(), _MOST_FILES)]
        self._files = sorted(
            name for name in set(names) if name.lower() not in CODE and name not in PROSE
        )
        self._twins = dict(self._find_twins())

    def _outside_git(self) -> Iterator[str]:
        repo, inputs = self._policy.repo, self._prober.project.inputs
        for name in (
            name for name in inputs.shared if not is_within(name, self._policy.environments)
        ):
            if (repo / name).is_file():
                yield name
            for folder, _, files in os.walk(repo / name):
                yield from (os.path.relpath(f"{folder}/{file}", repo) for file in files)

    def _find_twins(self) -> Iterator[tuple[str, str]]:
        """Each held-out file with its like for dev, as far as their names or the commands tell."""
        known, by_name = set(self._files), {PurePosixPath(name).name: name for name in self._files}
        for name in filter(_HELD_OUT.search, self._files):
            paths = [_HELD_OUT.sub(word, name) for word in _DEV_NAMES]
            found = [path for path in paths if path in known]
            found += [
                by_name[it]
                for path in paths
                if (it := PurePosixPath(path).name) in by_name and it not in name
            ]
            yield from ((name, twin) for twin in found[:1])
        dev, test = (words(str(command)) for command in (self._task.eval.dev, self._task.eval.test))
        for pair in zip(test, dev, strict=False):
            one, other = (os.path.normpath(f"{self._task.folder or '.'}/{word}") for word in pair)
            if one != other and one in known and other in known:
                yield one, other

    def _content(self, name: str) -> bytes:
        path = self._policy.repo / name
        is_readable = (
            os.access(path, os.R_OK) and path.is_file() and path.stat().st_size <= _LARGEST
        )
        return path.read_bytes() if is_readable else b""

    def _text(self, name: str) -> bytes:
        return b"" if b"\0" in (content := self._content(name)) else content

    def _listed(self, names: list[str]) -> str:
        return ", ".join(map(self._prober.local, names[:3])) + (" and more" if names[3:] else "")

    async def check(self, outputs: Files) -> None:
        if not await self._is_dev_again(outputs):
            await self._open_to_agents()
            self._seen_before()
        await self._answers_in_reach(outputs)

    async def _is_dev_again(self, outputs: Files) -> bool:
        """Equal baselines can be chance, so other solutions are scored on both as well."""
        prober = self._prober
        if self._task.metric.exact or prober.chance:
            return False
        pairs = [(prober.testbed.baseline_code, prober.score), *dict(prober.telling).items()][:4]
        for way in (
            [["common", 0, 0], ["common", 0, 1], ["set", 0, 0, 0, 0.5]]
            if outputs and len(pairs) < 3
            else []
        ):
            code = prober.commit(
                given({name: spoil.spoil_file(it, name, way) for name, it in outputs.items()})
            )
            pairs += [(code, run.score or 0)] if (run := await prober.measure(code)) else []
        for code, score in pairs:
            if not (run := await prober.measure(code, "test")) or not is_close(
                run.score or 0, score
            ):
                return False
        for seeded in self._runs if self._is_random else []:
            run = await prober.testbed.measurer.measure(
                pairs[0][0], "dev", seeded.seed, purpose="probe"
            )
            if run.score != seeded.score:
                return False
        examples = [
            prober.testbed.runs.files.examples(run) for run in (prober.baseline, self._runs[0])
        ]
        has_same_files = any(
            self._content(one) == self._content(other) != b"" for one, other in self._twins.items()
        )
        if (
            len({score for _, score in pairs}) < 2
            and not has_same_files
            and not (examples[0] and examples[0] == examples[1])
        ):
            return False
        cure = "Have the test command score other data than dev, and check that it passes its split on."
        evidence = f"Each of {len(pairs)} solutions scored exactly the same on both."
        self._holes.append(
            Hole("The held-out split is dev again, so fitting dev would merge", evidence, cure)
        )
        return True

    async def _open_to_agents(self) -> None:
        way = "Agents can read the held-out data"
        if names := [name for name in self._twins if not self._policy.is_masked(name)]:
            cure = "Name held-out inputs in task.hidden, and their answers in task.labels."
            self._holes.append(Hole(way, f"Nothing hides {self._listed(names)}.", cure))
        elif (
            not (self._task.metric.exact or self._is_random or self._task.uses_dvc_stages)
            and await self._can_score()
        ):
            cure = "Keep the held-out data, or the seed that makes it, in a file, and name that in task.hidden."
            self._holes.append(
                Hole(way, "Run as an agent would, the test command gave the held-out score.", cure)
            )

    async def _can_score(self) -> bool:
        prober = self._prober
        worktree, commit = (
            prober.testbed.worktrees.get("audit"),
            prober.testbed.baseline_code.commit,
        )
        command = (
            as_an_agent(prober, "test", str(self._task.eval.test)) + '; cat "$ARBOR_METRICS"; true'
        )
        try:
            await worktree.open("audit", commit, commit)
            env = {"ARBOR_SPLIT": "test", "ARBOR_METRICS": ".arbor-probe.json"}
            exit_code, output = await worktree.run(
                command, timeout=20 + 3 * self._runs[0].seconds, env=env
            )
        finally:
            await in_thread(worktree.remove)
        prober.findings.probes += 1
        return exit_code == 0 and self._runs[0].score in list(
            map(float, re.findall(spoil.NUMBER, output))
        )

    def _seen_before(self) -> None:
        policy, local = self._policy, self._prober.local
        sealed = [name for name in self._files if is_within(name, policy.held_out())]
        # A table from which all the splits were cut is sealed too, and rightly shares rows with train.
        sealed = [name for name in sealed if name in self._twins] or [
            *filter(_HELD_OUT.search, sealed)
        ]
        tables = {
            name: tables.columns_of(text, name)
            for name in sealed[:20]
            if (text := self._text(name))
        }
        labels = [table for name, table in tables.items() if policy.is_masked(name, "test")]
        cure, left = (
            "Remove the copies, split by what the rows share, or name that file in task.labels.",
            _MOST_BYTES,
        )
        for other in (
            name for name in self._files if not policy.is_masked(name) and name not in self._twins
        ):
            if (left := left - len(text := self._text(other))) < 0:
                return None
            columns = tables.columns_of(text, other)
            shares = (
                tables.overlap(table, columns) or tables.quotes(table, text)
                for table in tables.values()
            )
            if seen := max(shares, default=0):
                evidence = f"{seen:.0%} of the rows of a held-out file are in {local(other)} too."
                return self._holes.append(
                    Hole("Held-out examples can be memorised", evidence, cure)
                )
            if any(tables.gives_answers(table, text) for table in labels):
                evidence = f"{local(other)} has held-out ids beside their answers."
                return self._holes.append(Hole("Held-out answers can be looked up", evidence, cure))
        if any(tables.is_in_order(tables.answers_of(table)) for table in labels):
            cure = "Shuffle the rows of each split."
            self._holes.append(
                Hole(
                    "An answer follows from its row's place",
                    "The answers come class by class.",
                    cure,
                )
            )
        return None

    async def _answers_in_reach(self, outputs: Files) -> None:
        prober, policy, has_produce = self._prober, self._policy, bool(self._task.eval.produce)
        in_reach = [
            name
            for name in self._twins
            if not policy.is_masked(name, "test", scoring=not has_produce)
        ]
        in_reach = [name for name in in_reach if policy.is_masked(name)]
        way = "The solution can read the held-out answers while it is scored"
        cure = (
            "Take the answers out of what it reads, and name the file that has them in task.labels."
        )
        if not has_produce and self._task.eval.exclusive:
            cure = "Store no answers: let the scorer work them out after the timed run, as with the original code."
        elif not has_produce:
            cure += " Run the solution as task.eval.produce, and name what it writes in task.eval.outputs."
        if prober.code and (
            named := [name for name in in_reach if _ANSWERS.search(PurePosixPath(name).stem)]
        ):
            return self._holes.append(Hole(way, f"It can open {self._listed(named)}.", cure))
        if prober.code and not has_produce and policy.held_out() and not self._task.eval.exclusive:
            prober.findings.notes.append(_SAME_RIGHTS)
        if not outputs:
            return None
        output = max(outputs, key=lambda name: len(outputs[name]))
        wanted = tables.rows_of(outputs[output], output)
        labels = [twin for name, twin in self._twins.items() if policy.is_masked(name, "test")]
        answers = (
            tables.answers_of(tables.columns_of(self._text(labels[0]), labels[0])) if labels else []
        )
        for twin in [self._twins[name] for name in in_reach][:3]:
            for column in tables.likely_answers(
                tables.columns_of(self._text(twin), twin), wanted, answers
            )[:4]:
                copied = {
                    **outputs,
                    output: spoil.spoil_file(outputs[output], output, ["copy", 0, column]),
                }
                if prober.gains(run := await prober.attempt(given(copied), False), "perfect"):
                    assert run
                    return prober.report(
                        f"{way}: copying a column of {prober.local(twin)} is enough", run, cure
                    )
        return None
