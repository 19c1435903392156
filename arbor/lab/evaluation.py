"""One evaluation: a DVC stage, run in the sandbox, in a clean checkout of a commit."""

import json
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from arbor.lab.compute.jobs import Job, Outcome
from arbor.lab.compute.processes import in_thread, tail
from arbor.lab.dvc import scaffold
from arbor.lab.lab import Lab, remove_tree
from arbor.lab.repo import checkout as checkouts
from arbor.tree import Measurement, Split
from arbor.tree.session import digest

_LARGEST_RESULT = 64 * 1024 * 1024
_LARGEST_NUMBER = 1e300  # so that sums and differences of scores stay finite


def kept_file(folder: Path, path: str) -> Path:
    """Where a measurement's folder keeps a file that the evaluation generated."""
    return folder / (path.removeprefix(f"{scaffold.FOLDER}/") if path.startswith(scaffold.FOLDER) else f"files/{path}")


class Evaluation:
    def __init__(self, lab: Lab, run: Measurement, commit: str, entered: float | None = None) -> None:
        """`run` has no result yet. `entered` is a person's measurement, which the stage reports like any other."""
        self._lab, self._run, self._commit = lab, run, commit
        self._node, self._seed = run.node or "", run.seed
        self._split, self._stage = split, stage = run.split, run.stage
        self._folder = lab.session.eval_dir(run.key)
        self._home = lab.work / "evals" / run.key
        self._checkout = self._home / "checkout"
        self._own = lab.pipeline.stages.get(split)
        self._name = f"arbor_{split if stage == 'full' else stage}"
        self._budget = next((limits for name, limits in lab.config.budget.stages.items() if name == stage), None)
        self._params = self._budget.params if self._budget else {} if entered is None else {"entered": entered}

    @property
    def job(self) -> Job:
        lab, settings = self._lab, self._lab.config.task.eval
        seen = {"SPLIT": self._split, "SEED": self._seed, "STAGE": self._stage, "NODE": self._node, **self._params}
        env = lab.env_for(self._checkout) | {f"ARBOR_{name.upper()}": str(value) for name, value in seen.items()}
        return Job(
            "reproduce",
            {"steps": self._steps()},
            str(self._checkout),
            str(self._folder),
            env | {"DVC_SITE_CACHE_DIR": str(self._home / "site")},
            timeout=self._budget.timeout if self._budget else settings.timeout,
            stall_timeout=settings.stall_timeout,
            contained=lab.sandbox.sealed,
        )

    def _steps(self) -> list[dict[str, Any]]:
        """Stages that dev needs too share one cache, and see no more than dev does. The others are never cached."""
        dev = self._lab.pipeline.stages.get("dev")
        shared = dev.upstream if dev and self._stage == "full" else []
        stages = (
            [(name, "shared" if name in shared else "upstream") for name in self._own.upstream] if self._own else []
        )
        stages += [(self._own.name, "last")] if self._own else []
        return [
            {
                "stage": name,
                "shell": str(self._home / f"{kind}.sh"),
                "cache": str(self._lab.work / "dvc-cache" if kind == "shared" else self._home / "cache"),
                "force": kind != "shared",
            }
            for name, kind in [*stages, (self._name, "arbor")]
        ]

    @property
    def is_prepared(self) -> bool:
        return (self._home / "arbor.sh").exists()

    async def prepare(self) -> None:
        self.job.reset()
        await in_thread(self._write_checkout)
        await checkouts.restore_artifacts(self._lab, self._checkout)
        self._write_shells()

    def _write_checkout(self) -> None:
        lab, checkout = self._lab, self._checkout
        self.discard()
        lab.git.export(self._commit, checkout)
        (self._home / "tmp").mkdir()
        if self._own and lab.sandbox.mounts:
            checkouts.remove_hidden(lab, checkout, self._split, scoring=True)
            checkouts.add_links(lab, checkout, lab.policy.inputs(self._split, scoring=True))
        else:
            checkouts.furnish(lab, checkout, self._split, scoring=True)
        files = {scaffold.PARAMS: scaffold.params_file(self._node, self._seed, self._params)}
        if self._name != scaffold.DEV_STAGE:  # held-out and short stages exist only in throw-away checkouts
            pipeline = (checkout / "dvc.yaml").read_text(encoding="utf-8")
            files |= scaffold.stage_files(pipeline, lab.config.task, self._split, self._stage, self._own, self._name)
        for path, text in files.items():
            (checkout / path).write_text(text, encoding="utf-8")

    def _write_shells(self) -> None:
        def wrap(command: str, split: Split = self._split, scoring: bool = False, result: bool = False) -> str:
            access = self._lab.boundaries.for_evaluation(self._checkout, self._home / "tmp", split, scoring, result)
            return self._lab.sandbox.wrap(access, command)

        def run_step(step: str) -> str:
            command = f"{shlex.quote(sys.executable)} -I -S {scaffold.SCRIPT} {step}"
            return ":" if step == "prepare" else wrap(command, scoring=step == "score", result=step == "score")

        steps = scaffold.commands(self._lab.config.task, self._split, self._own)
        bodies = {"arbor": "\n".join(['case "$2" in', *(f"*\\ {step}) {run_step(step)} ;;" for step in steps), "esac"])}
        if self._own:
            shell = shutil.which("bash") or "/bin/sh"
            root = shlex.quote(str(self._lab.repo if self._lab.sandbox.mounts else self._checkout))
            own = f'env SHELL={shell} DVC_ROOT={root} {shell} "$@"'
            bodies |= {"shared": wrap(own, "dev"), "upstream": wrap(own), "last": wrap(own, scoring=True)}
        for kind, body in bodies.items():
            (script := self._home / f"{kind}.sh").write_text(f"#!/bin/sh\n{self._around(body)}\n", encoding="utf-8")
            script.chmod(0o700)

    def _around(self, body: str) -> str:
        """DVC hashes a stage's inputs through links, from outside. Inside, they are mounts at the same places."""
        lab = self._lab
        if not (self._own and lab.sandbox.mounts):
            return f"export SHELL=/bin/sh\n{body}"
        before, after = [], []
        for path in lab.policy.inputs(self._split, scoring=True):
            link, source = shlex.quote(str(self._checkout / path)), shlex.quote(str(lab.repo / path))
            make, unmake = ("mkdir", "rmdir") if (lab.repo / path).is_dir() else ("touch", "rm")
            before.append(f"rm {link} && {make} {link} || exit")
            after.append(f"{unmake} {link} && ln -s {source} {link} || exit")
        return "\n".join([*before, body, "status=$?", *after, "exit $status"])

    def read(self, outcome: Outcome) -> Measurement:
        """Keeps what the stage generated, and reads the score by file and key."""
        lab, files = self._lab, {}
        for path in [*lab.policy.results, scaffold.LOCK, scaffold.EXAMPLES, scaffold.PARTIAL]:
            source, kept = self._checkout / path, kept_file(self._folder, path)
            kept.unlink(missing_ok=True)
            if source.is_file() and source.resolve() == source and source.stat().st_size < _LARGEST_RESULT:
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.write_bytes(content := source.read_bytes())
                files[kept.relative_to(self._folder).as_posix()] = digest(content)
        run = self._run.model_copy(update={"seconds": outcome.seconds, "files": files})
        metrics = _numbers(kept_file(self._folder, scaffold.METRICS))
        score = metrics.get(lab.config.task.metric.name)
        if outcome.ending == "ok" and isinstance(score, float):
            return run.model_copy(update={"score": score, "metrics": metrics})
        lab.check_disk()
        last_lines = lab.redact(tail(self.job.log))
        diverged = f"the score has diverged beyond {_LARGEST_NUMBER:g}"  # the stage itself refuses all others
        cause = {"ok": diverged, "failed": "" if last_lines else outcome.error}.get(outcome.ending, outcome.error)
        error = f"the evaluation failed ({cause})" if cause else "the evaluation failed"
        error += f". Last lines:\n{last_lines}" if last_lines else ""
        return run.model_copy(update={"metrics": _numbers(kept_file(self._folder, scaffold.PARTIAL)), "error": error})

    def discard(self) -> None:
        remove_tree(self._home)


def _numbers(path: Path) -> dict[str, float | bool]:
    try:
        report = json.loads(path.read_bytes(), parse_int=float, parse_constant=lambda _: None)
    except (FileNotFoundError, ValueError):
        return {}
    found = report.items() if isinstance(report, dict) else []
    return {name: value for name, value in found if isinstance(value, float | bool) and abs(value) <= _LARGEST_NUMBER}
