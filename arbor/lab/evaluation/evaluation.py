"""The study's side of an evaluation: clean checkouts and a plan go in, and a measurement comes out."""

import json
import pickle
from pathlib import Path

from arbor.lab.checkouts import untrusted
from arbor.lab.compute.jobs import Job, Outcome
from arbor.lab.compute.logs import tail
from arbor.lab.compute.processes import in_thread
from arbor.lab.dvc import artifacts, scaffold
from arbor.lab.evaluation.checkout import Checkout
from arbor.lab.evaluation.keeping import keep
from arbor.lab.evaluation.runner import Runner
from arbor.lab.evaluation.stage_cache import StageCache
from arbor.lab.lab import Lab
from arbor.tree import ROOT, Measurement
from arbor.tree.session import PICTURE, digest

_LARGEST_NUMBER = 1e300  # so that sums and differences of scores stay finite


class Evaluation:
    def __init__(self, lab: Lab, run: Measurement, commit: str, params: dict[str, object]) -> None:
        """`run` has no result yet. `params` reach the stage: a person's measurement, or the baseline's unit."""
        self._lab, self._run, self._commit = lab, run, commit
        self._folder, self._home = lab.session.eval_dir(run.key), lab.work / "evals" / run.key
        self._plan, self._stage_folder = self._home / "plan.pickle", self._home / "stage"
        self._scored_in = self._home / ("scorer" if lab.config.task.eval.outputs else "checkout")
        self._budget = next(
            (limits for name, limits in lab.config.budget.stages.items() if name == run.stage), None
        )
        self._params = (self._budget.params if self._budget else {}) | params

    @property
    def job(self) -> Job:
        lab, run, settings = self._lab, self._run, self._lab.config.task.eval
        seen = {
            "SPLIT": run.split,
            "SEED": run.seed,
            "STAGE": run.stage,
            "NODE": run.node or "",
            **self._params,
        }
        seen["SOURCE"] = run.source or ""
        env = (
            lab.env
            | lab.slots.env()
            | {f"ARBOR_{name.upper()}": str(value) for name, value in seen.items()}
        )
        return Job(
            "evaluate",
            {"plan": str(self._plan), "log": str(self._folder / "eval.log")},
            str(self._stage_folder),
            str(self._folder),
            env,
            timeout=self._budget.timeout if self._budget else settings.timeout,
            stall_timeout=settings.stall_timeout,
        )

    @property
    def is_prepared(self) -> bool:
        return self._plan.exists()

    async def prepare(self, inputs: str | None) -> None:
        """`inputs` is the digest of the shared inputs as they are now."""
        lab = self._lab
        self.job.reset()
        await in_thread(self.discard)
        split, is_baseline = self._run.split, self._run.node == ROOT
        candidate = scorer = await in_thread(
            Checkout, lab, self._commit, self._home / "checkout", split, is_baseline
        )
        await artifacts.restore(lab, candidate.root)
        if lab.config.task.eval.outputs:
            scorer = await in_thread(Checkout, lab, lab.base, self._scored_in, split, is_baseline)
        (draft := self._plan.with_suffix(".draft")).write_bytes(
            pickle.dumps(self._runner(candidate, scorer, inputs))
        )
        draft.rename(self._plan)

    def _runner(self, candidate: Checkout, scorer: Checkout, inputs: str | None) -> Runner:
        lab, run, task = self._lab, self._run, self._lab.config.task
        own, dev = lab.pipeline.stages.get(run.split), lab.pipeline.stages.get("dev")
        name = f"arbor_{run.split if run.stage == 'full' else run.stage}"
        files = scaffold.stage_files(None, task, run.split, run.stage, own, lab.redact, name)
        files[scaffold.PARAMS] = scaffold.params_file(run.node or "", run.seed, self._params)
        (self._stage_folder / ".dvc").mkdir(parents=True)
        locks = [
            name
            for name in lab.reports
            if name.endswith(scaffold.LOCK) and name in lab.policy.tracked
        ]
        for path, text in (
            files | {name: lab.git.read(lab.base, name) or "" for name in locks}
        ).items():
            if text:
                untrusted.write(self._stage_folder, path, text.encode(errors="surrogateescape"))
        # Stages that dev needs too see no more than dev does, so their results can be kept for any split.
        reusable = (
            [stage for stage in own.upstream if stage in dev.upstream]
            if own and dev and run.stage == "full"
            else []
        )
        changes = lab.git.changes(lab.base, self._commit) if reusable else {}
        variables: dict[str, object] = {
            "ARBOR_SEED": run.seed,
            "ARBOR_SPLIT": run.split,
            "ARBOR_NODE": run.node,
        }
        cache = StageCache(
            lab.work / "stages", candidate, lab.pipeline.all, changes, inputs, variables
        )
        is_trial, training = (
            not lab.inputs.sharing.settled,
            digest(repr((run.tree, run.seed, run.stage, inputs)).encode()),
        )
        trained = lab.work / "trained" / (run.node or ROOT) / training
        return Runner(
            task, run.split, name, own, reusable, cache, candidate, scorer, is_trial, trained
        )

    async def read(self, outcome: Outcome) -> Measurement:
        """Keeps what the stage generated, and reads the score by file and key."""
        lab, run, files, kept = self._lab, self._run, {}, []
        if outcome.ending == "ok" and (run.split, run.stage, run.purpose) == (
            "dev",
            "full",
            "screen",
        ):
            checkouts = list(dict.fromkeys([self._home / "checkout", self._scored_in]))
            kept = await keep(lab, checkouts, self._stage_folder)
            self._keep_caches_warm()
        reports = [
            file
            for name in lab.reports
            for file in untrusted.files(self._stage_folder, name) or [name]
        ]
        for path in [
            *reports,
            scaffold.EXAMPLES,
            scaffold.FEEDBACK,
            scaffold.UNIT,
            scaffold.WRITTEN,
            scaffold.PARTIAL,
        ]:
            untrusted.remove_tree(self._folder / scaffold.kept_name(path))
            if content := untrusted.read(
                self._scored_in if path == scaffold.PARTIAL else self._stage_folder, path
            ):
                content = lab.redact(content.decode(errors="surrogateescape")).encode(
                    errors="surrogateescape"
                )
                untrusted.write(self._folder, scaffold.kept_name(path), content)
                files[scaffold.kept_name(path)] = digest(content)
        picture = lab.config.task.picture if run.split == "dev" else None
        if picture and (
            drawn := untrusted.read(
                self._scored_in, Path(lab.config.task.folder, picture).as_posix()
            )
        ):
            untrusted.write(self._folder, PICTURE, drawn)
            files[PICTURE] = digest(drawn)
        result: dict[str, object] = {"seconds": outcome.seconds, "files": files, "kept": kept}
        metrics = _numbers(self._kept(scaffold.METRICS))
        if outcome.ending == "ok" and isinstance(
            score := metrics.get(lab.config.task.metric.name), float
        ):
            unit = self._kept(scaffold.UNIT)
            result |= {
                "score": score,
                "metrics": metrics,
                "unit": unit if isinstance(unit, str) else None,
            }
            source = _json(self._stage_folder / scaffold.SOURCE)
            result["source"] = source if isinstance(source, str) else None
            return self._run.model_copy(update=result)
        lab.check_disk()
        # The stage itself refuses every other score that is no number.
        error = f"the evaluation failed ({outcome.error or f'the score has diverged beyond {_LARGEST_NUMBER:g}'})"
        error += (
            f". Last lines:\n{last_lines}" if (last_lines := lab.redact(tail(self.job.log))) else ""
        )
        return self._run.model_copy(
            update=result | {"metrics": _numbers(self._kept(scaffold.PARTIAL)), "error": error}
        )

    def _keep_caches_warm(self) -> None:
        """What the user's own code has downloaded or compiled serves every later command, unless it saw the answers."""
        task, warm, layers = (
            self._lab.config.task,
            self._lab.boundaries.warm,
            self._home / "checkout.layers",
        )
        if (
            self._run.node == ROOT
            and not self._lab.inputs.sharing.settled
            and (task.eval.produce or not task.answers)
        ):
            untrusted.remove_tree(warm)
            if layers.exists():
                layers.rename(warm)

    def _kept(self, path: str) -> object:
        return _json(self._folder / scaffold.kept_name(path))

    def discard(self) -> None:
        for name in ("checkout", "scorer"):
            self._lab.spares.give_back(self._home / name)
        untrusted.remove_tree(self._home)


def _json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes(), parse_int=float, parse_constant=lambda _: None)
    except (FileNotFoundError, ValueError, RecursionError):
        return None


def _numbers(report: object) -> dict[str, float | bool]:
    found = report.items() if isinstance(report, dict) else []
    return {
        name: value
        for name, value in found
        if isinstance(value, float | bool) and abs(value) <= _LARGEST_NUMBER
    }
