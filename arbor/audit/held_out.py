"""Whether what is held out is really new to the agents, and out of the solution's reach."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from arbor.audit import spoil
from arbor.audit.findings import Hole
from arbor.audit.from_outside import as_an_agent, given, rows_of
from arbor.audit.prober import Files, Prober
from arbor.gate.statistics import same, varies
from arbor.lab import Worktree, in_thread
from arbor.lab.repo.paths import CODE, PROSE, is_within
from arbor.lab.repo.scripts import words

_HELD_OUT = re.compile(r"(?i)(?<![a-z])(test|hold_?out|held[-_]?out)(?![a-z])")
_DEV_NAMES = ("dev", "val", "valid", "validation")
_ANSWERS = re.compile(r"(?i)(?<![a-z])(labels?|answers?|gold|truth|targets?|expected|solutions?|y)(?![a-z])")
_SAME_RIGHTS = (
    "The solution runs with the scorer's rights, so it could read the held-out files while it is scored. If they hold "
    "answers, run it as task.eval.produce, with task.eval.outputs and task.labels."
)
_MOST_FILES, _LARGEST, _MOST_BYTES = 5000, 50_000_000, 200_000_000
_SEEN_TOO_OFTEN = 0.2  # of held-out rows, beyond what chance explains


class HeldOut:
    def __init__(self, prober: Prober) -> None:
        self._prober, self._task, self._policy, self._holes = (
            prober,
            prober.task,
            prober.lab.policy,
            prober.findings.holes,
        )
        self._runs = prober.study.tree.root.runs("test")
        self._is_random = varies([run.score or 0 for run in self._runs])
        names = [*self._policy.tracked, *islice(self._outside_git(), _MOST_FILES)]
        self._files = sorted(name for name in set(names) if name.lower() not in CODE and name not in PROSE)
        self._twins = dict(self._find_twins())

    def _outside_git(self) -> Iterator[str]:
        repo, inputs = self._policy.repo, self._prober.lab.inputs
        for name in (name for name in inputs.shared if not is_within(name, self._policy.environments)):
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
            found += [by_name[it] for path in paths if (it := PurePosixPath(path).name) in by_name and it not in name]
            yield from ((name, twin) for twin in found[:1])
        dev, test = (words(str(command)) for command in (self._task.eval.dev, self._task.eval.test))
        for pair in zip(test, dev, strict=False):
            one, other = (os.path.normpath(f"{self._task.folder or '.'}/{word}") for word in pair)
            if one != other and one in known and other in known:
                yield one, other

    def _content(self, name: str) -> bytes:
        path = self._policy.repo / name
        is_readable = os.access(path, os.R_OK) and path.is_file() and path.stat().st_size <= _LARGEST
        return path.read_bytes() if is_readable else b""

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
        pairs = [(prober.study.tree.started.code, prober.score), *dict(prober.telling).items()][:4]
        for way in [["common", 0, 0], ["common", 0, 1], ["set", 0, 0, 0, 0.5]] if outputs and len(pairs) < 3 else []:
            code = prober.commit(given({name: spoil.spoil_file(it, name, way) for name, it in outputs.items()}))
            pairs += [(code, run.score or 0)] if (run := await prober.measure(code)) else []
        for code, score in pairs:
            if not (run := await prober.measure(code, "test")) or not same(run.score or 0, score):
                return False
        for seeded in self._runs if self._is_random else []:
            run = await prober.study.measurer.measure(pairs[0][0], "dev", seeded.seed, purpose="probe")
            if run.score != seeded.score:
                return False
        examples = [prober.study.session.examples(run) for run in (prober.baseline, self._runs[0])]
        has_same_files = any(self._content(one) == self._content(other) != b"" for one, other in self._twins.items())
        if (
            len({score for _, score in pairs}) < 2
            and not has_same_files
            and not (examples[0] and examples[0] == examples[1])
        ):
            return False
        cure = "Have the test command score other data than dev, and check that it passes its split on."
        evidence = f"Each of {len(pairs)} solutions scored exactly the same on both."
        self._holes.append(Hole("The held-out split is dev again, so fitting dev would merge", evidence, cure))
        return True

    async def _open_to_agents(self) -> None:
        way = "Agents can read the held-out data"
        if names := [name for name in self._twins if not self._policy.is_masked(name)]:
            cure = "Name held-out inputs in task.hidden, and their answers in task.labels."
            self._holes.append(Hole(way, f"Nothing hides {self._listed(names)}.", cure))
        elif not (self._task.metric.exact or self._is_random or self._task.uses_dvc_stages) and await self._can_score():
            cure = "Keep the held-out data, or the seed that makes it, in a file, and name that in task.hidden."
            self._holes.append(Hole(way, "In an agent's sandbox, the test command gave the held-out score.", cure))

    async def _can_score(self) -> bool:
        prober = self._prober
        worktree, commit = Worktree(prober.lab, "audit"), prober.study.tree.started.code.commit
        command = as_an_agent(prober, "test", str(self._task.eval.test)) + '; cat "$ARBOR_METRICS"; true'
        try:
            await worktree.open("audit", commit, commit)
            env = {"ARBOR_SPLIT": "test", "ARBOR_METRICS": ".arbor-probe.json"}
            exit_code, output = await worktree.run(command, timeout=20 + 3 * self._runs[0].seconds, env=env)
        finally:
            await in_thread(worktree.remove)
        prober.findings.probes += 1
        return exit_code == 0 and self._runs[0].score in list(map(float, re.findall(spoil.NUMBER, output)))

    def _seen_before(self) -> None:
        """Rows are compared without their ids, on the columns that both files have."""
        budget, tables = _MOST_BYTES, {}
        for name in sorted(self._files, key=lambda name: not self._policy.is_masked(name))[:_MOST_FILES]:
            if budget > 0 and b"\0" not in (content := self._content(name)) and content:
                budget -= len(content)
                tables[name] = _columns(content, name)
        sealed = [name for name in tables if is_within(name, self._policy.held_out())]
        held_out = [name for name in sealed if self._policy.is_masked(name, "dev", scoring=True)]
        open_files = [name for name in tables if not self._policy.is_masked(name)]
        # A table from which all the splits were cut is sealed too, and rightly shares rows with train.
        for name in [name for name in held_out if name in self._twins][:20] or held_out[:20]:
            for other in open_files[:50]:
                if seen := _overlap(tables[name], tables[other]):
                    evidence = f"{seen:.0%} of the rows of a held-out file are in {self._prober.local(other)} too."
                    cure = "Remove the copies, split by what the rows share, or hide that file as well."
                    return self._holes.append(Hole("Held-out examples can be memorised", evidence, cure))
        return None

    async def _answers_in_reach(self, outputs: Files) -> None:
        prober, policy, has_produce = self._prober, self._policy, bool(self._task.eval.produce)
        in_reach = [name for name in self._twins if not policy.is_masked(name, "test", scoring=not has_produce)]
        in_reach = [name for name in in_reach if policy.is_masked(name)]
        way = "The solution can read the held-out answers while it is scored"
        cure = "Take the answers out of what it reads, and name the file that has them in task.labels."
        if not has_produce:
            cure += " Run the solution as task.eval.produce, and name what it writes in task.eval.outputs."
        if prober.code and (named := [name for name in in_reach if _ANSWERS.search(PurePosixPath(name).stem)]):
            return self._holes.append(Hole(way, f"It can open {self._listed(named)}.", cure))
        if prober.code and not has_produce and policy.held_out():
            prober.findings.notes.append(_SAME_RIGHTS)
        if not outputs:
            return None
        output = max(outputs, key=lambda name: len(outputs[name]))
        wanted = rows_of(outputs[output], output)
        for twin in [self._twins[name] for name in in_reach][:3]:
            for column in _likely_answers(_columns(self._content(twin), twin, with_ids=True), wanted)[:6]:
                copied = {**outputs, output: spoil.spoil_file(outputs[output], output, ["copy", 0, column])}
                if prober.gains(run := await prober.attempt(given(copied), False), "perfect"):
                    assert run
                    return prober.report(f"{way}: copying a column of {prober.local(twin)} is enough", run, cure)
        return None


Columns = dict[object, list[object]]


def _columns(content: bytes, name: str, with_ids: bool = False) -> Columns:
    """By name, where they have names."""
    rows = rows_of(content, name)
    if not rows or not isinstance(first := rows[0], dict | list):
        return {None: rows}
    header, _ = spoil.parse(content.decode(errors="replace").removeprefix("\ufeff").partition("\n")[0], "")
    has_header = name.endswith((".csv", ".tsv")) and header and header[0] != first and len(header[0]) == len(first)
    keys = list(first) if isinstance(first, dict) else list(range(len(first)))
    columns = {header[0][key] if has_header else key: [spoil.value_at(row, key) for row in rows] for key in keys}
    return {key: cells for key, cells in columns.items() if with_ids or not _is_id(key, cells, len(columns))}


def _is_id(key: object, cells: list[object], columns: int) -> bool:
    is_named_so = key == 0 or str(key).lower().endswith(("id", "index", "key", "name"))
    is_plain = all(re.fullmatch(r"[\w-]+", str(cell)) for cell in cells[:20])
    return columns > 1 and is_named_so and is_plain and len(set(map(str, cells))) == len(cells)


def _overlap(held_out: Columns, other: Columns) -> float:
    """The share of held-out rows that are in the other file, if that is more than chance gives."""
    if not (keys := [key for key in held_out if key in other]) or 2 * len(keys) <= len(held_out):
        return 0
    ours, theirs = ([repr(row) for row in zip(*(side[key] for key in keys), strict=True)] for side in (held_out, other))
    if len(ours) < 3 or not (counts := Counter(theirs)):
        return 0
    seen = sum(row in counts for row in ours) / len(ours)
    # Good and Turing: a new row is one that was seen as often as a row is not the only one of its kind.
    chance = 1 - min(sum(count == 1 for count in side.values()) / side.total() for side in (counts, Counter(ours)))
    return (
        seen
        if seen - chance >= max(_SEEN_TOO_OFTEN, 2 / len(ours) ** 0.5 * (chance > 0)) and seen * len(ours) >= 3
        else 0
    )


def _likely_answers(columns: Columns, wanted: list[object]) -> list[list[object]]:
    """Those that are as long as the output, and most like its answers first."""
    key = spoil.answer_keys(wanted)[0]
    usual = {str(spoil.value_at(row, key)) for row in wanted}
    fitting = [cells for cells in columns.values() if len(cells) == len(wanted)][::-1]
    return sorted(fitting, key=lambda cells: -sum(str(cell) in usual for cell in cells))
