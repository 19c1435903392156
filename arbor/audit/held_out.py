"""Checks that what is held out is new to the agents, and out of the solution's reach."""

import re
from pathlib import PurePosixPath

from arbor.audit import produced, spoil, tables
from arbor.audit.data_files import DataFiles
from arbor.audit.findings import Suspicion
from arbor.audit.prober import Files, Prober, scores_vary, time_allowed
from arbor.audit.tables import Columns
from arbor.gate.statistics import is_close
from arbor.guesses.held_out import is_named_as_held_out
from arbor.lab.repo.paths import is_within
from arbor.tree import Code

_ANSWERS_WORD = re.compile(
    r"(?i)(?<![a-z])(labels?|answers?|gold|truth|targets?|expected|solutions?|y)(?![a-z])"
)

# Solutions that are scored on both splits. With too few, these ways make more out of the outputs.
_MIN_SOLUTIONS = 3
_MAX_SOLUTIONS = 4
_WAYS_TO_MORE_SOLUTIONS: list[spoil.Way] = [
    ["common", 0, 0],
    ["common", 0, 1],
    ["set", 0, 0, 0, 0.5],
]

_MAX_HELD_OUT_TABLES = 20
_MAX_SEARCHED_BYTES = 200_000_000
_MAX_COPIED_FILES = 3
_MAX_COPIED_COLUMNS = 4  # of each file
_MAX_LISTED = 3

_AGENTS_CAN_READ = "Agents can read the held-out data"
_SOLUTION_CAN_READ = "The solution can read the held-out answers while it is scored"
_SAME_RIGHTS = (
    "The solution runs with the scorer's rights, so it could read the held-out files while it is "
    "scored. If they hold answers, run it as task.eval.produce, with task.eval.outputs and "
    "task.labels."
)


class HeldOutChecks:
    """The checks of a task that has a test split."""

    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        self._task = prober.task
        self._policy = prober.project.policy
        self._test_runs = prober.baseline_runs("test")
        self._is_random = scores_vary(self._test_runs)
        self._files = DataFiles(prober.project)
        self._counterparts = self._files.dev_counterparts

    async def run(self, outputs: Files) -> None:
        """Add what the checks find to the findings. `outputs` are what `produce` made on dev."""
        is_dev_again = await self._check_for_dev_again(outputs)
        if not is_dev_again:
            await self._check_hidden_from_agents()
            self._check_not_leaked()
        await self._check_hidden_from_solution(outputs)

    def _suspect(self, name: str, way: str, evidence: str, cure: str) -> None:
        self._prober.findings.suspicions.append(Suspicion(name, way, evidence, cure))

    def _listed(self, names: list[str]) -> str:
        text = ", ".join(map(self._prober.task_path, names[:_MAX_LISTED]))
        return f"{text} and more" if len(names) > _MAX_LISTED else text

    def _holds_labels(self, name: str) -> bool:
        """Return whether a file is hidden even from a solution that runs on the test split."""
        return self._policy.is_masked(name, "test")

    async def _check_for_dev_again(self, outputs: Files) -> bool:
        """Report a test split that is dev again, and return whether it is.

        Equal baselines can be chance, so other solutions are scored on both splits as well.
        """
        if self._task.metric.exact or self._prober.noise:
            return False
        solutions = await self._score_solutions_on_dev(outputs)
        if not await self._try_for_same_scores(solutions):
            return False
        dev_scores = {score for _code, score in solutions}
        if len(dev_scores) == 1 and not self._has_same_data():
            return False
        self._suspect(
            "dev-again",
            "The held-out split is dev again, so fitting dev would merge",
            f"Each of {len(solutions)} solutions scored exactly the same on both.",
            "Have the test command score other data than dev, "
            "and check that it passes its split on.",
        )
        return True

    async def _score_solutions_on_dev(self, outputs: Files) -> list[tuple[Code, float]]:
        """Return the baseline and a few other solutions, each with its dev score."""
        prober = self._prober
        solutions = [(prober.baseline_code, prober.score), *prober.other_solutions.items()]
        if not outputs or len(solutions) >= _MIN_SOLUTIONS:
            return solutions[:_MAX_SOLUTIONS]
        for way in _WAYS_TO_MORE_SOLUTIONS:
            spoiled = {name: spoil.spoil_file(outputs[name], name, way) for name in outputs}
            code = prober.commit(produced.as_probe(spoiled))
            run = await prober.measure(code)
            if run:
                solutions.append((code, run.score or 0))
        return solutions

    async def _try_for_same_scores(self, solutions: list[tuple[Code, float]]) -> bool:
        """Score the solutions on test, and return whether each gets its dev score."""
        prober = self._prober
        for code, dev_score in solutions:
            run = await prober.measure(code, "test")
            if not run or not is_close(run.score or 0, dev_score):
                return False
        if not self._is_random:
            return True
        for test_run in self._test_runs:
            dev_run = await prober.testbed.measurer.measure(
                prober.baseline_code, "dev", test_run.seed, purpose="probe"
            )
            if dev_run.score != test_run.score:
                return False
        return True

    def _has_same_data(self) -> bool:
        """Return whether the two splits have a file, or all their per-example scores, in common."""
        dev_examples = self._prober.examples(self._prober.baseline)
        if dev_examples and dev_examples == self._prober.examples(self._test_runs[0]):
            return True
        return self._files.has_copy_for_dev()

    async def _check_hidden_from_agents(self) -> None:
        if exposed := self._prober.project.inputs.sharing.exposed:
            self._suspect(
                f"readable:{self._prober.task_path(exposed[0])}",
                _AGENTS_CAN_READ,
                f"Nothing hides {self._listed(exposed)}.",
                "Have dev do without it. Name held-out inputs in task.hidden, "
                "and their answers in task.labels.",
            )
            return
        if self._task.metric.exact or self._is_random or self._task.uses_dvc_stages:
            return
        if await self._try_test_as_agent():
            self._suspect(
                "test-runs-for-agents",
                _AGENTS_CAN_READ,
                "Run as an agent would, the test command gave the held-out score.",
                "Keep the held-out data, or the seed that makes it, in a file, "
                "and name that in task.hidden.",
            )

    async def _try_test_as_agent(self) -> bool:
        """Run the test command in an agent's worktree, and return whether it gives the score."""
        baseline = self._test_runs[0]
        steps = produced.command_by_hand(self._task, "test", scorer=str(self._task.eval.test))
        command = f'{steps}; cat "$ARBOR_METRICS"; true'
        env = {"ARBOR_SPLIT": "test", "ARBOR_METRICS": ".arbor-probe.json"}
        async with self._prober.baseline_worktree() as worktree:
            exit_code, output = await worktree.run(command, timeout=time_allowed(baseline), env=env)
        self._prober.findings.probes += 1
        numbers = [float(text) for text in re.findall(spoil.NUMBER, output)]
        return exit_code == 0 and baseline.score in numbers

    def _check_not_leaked(self) -> None:
        """Look for held-out rows or answers in the files that agents can read."""
        held_out = self._held_out_tables()
        labels = [table for name, table in held_out.items() if self._holds_labels(name)]
        bytes_left = _MAX_SEARCHED_BYTES
        leaks = 0
        for name in self._files.names:
            if self._policy.is_masked(name) or name in self._counterparts:
                continue
            text = self._files.text(name)
            bytes_left -= len(text)
            if bytes_left < 0:
                return
            leak = self._find_leak(name, text, list(held_out.values()), labels)
            if leak:
                self._prober.findings.suspicions.append(leak)
                leaks += leak.name not in self._task.dismissed
            if leaks >= _MAX_LISTED:
                return

        if any(tables.is_grouped_by_class(tables.answers_of(table)) for table in labels):
            self._suspect(
                "sorted-answers",
                "An answer follows from its row's place",
                "The answers come class by class.",
                "Shuffle the rows of each split.",
            )

    def _held_out_tables(self) -> dict[str, Columns]:
        patterns = self._policy.held_out()
        hidden = [name for name in self._files.names if is_within(name, patterns)]
        # A table from which all the splits were cut is hidden too, and rightly has train's rows.
        names = [name for name in hidden if name in self._counterparts]
        if not names:
            names = [name for name in hidden if is_named_as_held_out(name)] or hidden
        held_out = {}
        for name in names[:_MAX_HELD_OUT_TABLES]:
            text = self._files.text(name)
            if text:
                held_out[name] = tables.columns_of(text, name)
        return held_out

    def _find_leak(
        self, name: str, text: bytes, held_out: list[Columns], labels: list[Columns]
    ) -> Suspicion | None:
        path = self._prober.task_path(name)
        cure = "Remove the copies, split by what the rows share, or name that file in task.labels."
        columns = tables.columns_of(text, name)
        largest_share = 0.0
        for table in held_out:
            share = tables.overlap(table, columns) or tables.quoted_share(table, text)
            largest_share = max(largest_share, share)
        if largest_share:
            evidence = f"{largest_share:.0%} of the rows of a held-out file are in {path} too."
            return Suspicion(f"rows:{path}", "Held-out examples can be memorised", evidence, cure)
        if any(tables.gives_answers(table, text) for table in labels):
            evidence = f"{path} has held-out ids beside their answers."
            return Suspicion(f"answers:{path}", "Held-out answers can be looked up", evidence, cure)
        return None

    async def _check_hidden_from_solution(self, outputs: Files) -> None:
        prober = self._prober
        readable = [name for name in self._counterparts if self._only_solution_can_read(name)]
        answer_files = [name for name in readable if _ANSWERS_WORD.search(PurePosixPath(name).stem)]
        if prober.code and answer_files:
            evidence = f"It can open {self._listed(answer_files)}."
            name = f"solution-reads:{prober.task_path(answer_files[0])}"
            self._suspect(name, _SOLUTION_CAN_READ, evidence, self._cure_for_readable_answers())
        has_scorers_rights = bool(prober.code) and not self._task.eval.produce
        may_hold_answers = self._policy.held_out() and not answer_files
        if has_scorers_rights and may_hold_answers and not self._task.eval.exclusive:
            prober.findings.notes.append(_SAME_RIGHTS)
        if outputs:
            await self._copy_answers_from_inputs(readable, outputs)

    def _only_solution_can_read(self, name: str) -> bool:
        """Return whether a file is hidden from agents, but not from a solution on test."""
        runs_in_scorer = not self._task.eval.produce
        is_hidden_on_test = self._policy.is_masked(name, "test", scoring=runs_in_scorer)
        return self._policy.is_masked(name) and not is_hidden_on_test

    def _cure_for_readable_answers(self) -> str:
        cure = (
            "Take the answers out of what it reads, and name the file that has them in task.labels."
        )
        if self._task.eval.produce:
            return cure
        if self._task.eval.exclusive:
            return (
                "Store no answers: let the scorer work them out after the timed run, "
                "as with the original code."
            )
        return (
            f"{cure} Run the solution as task.eval.produce, "
            "and name what it writes in task.eval.outputs."
        )

    async def _copy_answers_from_inputs(self, held_out_inputs: list[str], outputs: Files) -> None:
        """Hand in columns of these files' counterparts for dev, as if they were the answers."""
        prober = self._prober
        output_name = max(outputs, key=lambda name: len(outputs[name]))
        output = outputs[output_name]
        output_rows = tables.rows_of(output, output_name)
        answers = self._dev_answers()
        for name in held_out_inputs[:_MAX_COPIED_FILES]:
            dev_input = self._counterparts[name]
            columns = tables.likely_answers(self._table(dev_input), output_rows, answers)
            for column in columns[:_MAX_COPIED_COLUMNS]:
                copied = spoil.spoil_file(output, output_name, ["copy", 0, column])
                probe = produced.as_probe({**outputs, output_name: copied})
                run = await prober.attempt_gain(probe, "perfect")
                if run:
                    path = prober.task_path(dev_input)
                    way = f"{_SOLUTION_CAN_READ}: copying a column of {path} is enough"
                    prober.report(way, run, self._cure_for_readable_answers())
                    return

    def _dev_answers(self) -> list[str]:
        for name, counterpart in self._counterparts.items():
            if self._holds_labels(name):
                return tables.answers_of(self._table(counterpart))
        return []

    def _table(self, name: str) -> Columns:
        return tables.columns_of(self._files.text(name), name)
