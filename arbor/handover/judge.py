"""`arbor judge`: any two commits at the sealed gate, with the evaluator and the settings of the first."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from arbor.config import Invocation, Settings
from arbor.config.loading import precedence
from arbor.config.loading.compose import compose
from arbor.config.loading.files import MAX_BYTES
from arbor.config.subfolder import from_the_top
from arbor.errors import NoScore, UsageError
from arbor.handover import pull_request
from arbor.handover.scales import Outcome, Scales, Side, scales
from arbor.lab import Git, Lab, preflight
from arbor.lab.repo.scripts import scripts
from arbor.text import one_line
from arbor.tree import Record
from arbor.views.rendering import render

_OF_THE_RATE = 0.2  # a check runs again with every push, and each run is another chance to be lucky
_VERDICTS = {
    "better": "Head is better, beyond noise",
    "not_better": "Head is not proven to be better",
}


class Judgement(Record):
    verdict: Literal["better", "not_better"]
    base: str
    head: str
    reason: str
    outcome: Outcome | None  # None if head has no score
    ignored: list[str]  # files that head changes, and that were taken from the base
    caveats: list[str]

    def in_words(self) -> str:
        result = [
            f"{pull_request.headline(it)} {pull_request.proof(it)}"
            for it in filter(None, [self.outcome])
        ]
        return "\n".join([f"{_VERDICTS[self.verdict]}.", *result, self.reason, *self.caveats])

    def as_markdown(self) -> str:
        outcome = self.outcome
        words = (
            {"headline": pull_request.headline(outcome), "proof": pull_request.proof(outcome)}
            if outcome
            else {}
        )
        return render(
            "judgement.md", it=self, verdict=_VERDICTS[self.verdict], outcome=outcome, **words
        )


async def judge(
    typed: Invocation, base_name: str, head_name: str, say: Callable[[str], None]
) -> Judgement:
    preflight.check_usable(typed.cwd)
    base, head = (_commit(Git(typed.cwd), name) for name in (base_name, head_name))
    settings = _settings_at(base, typed)
    async with scales(settings, uuid.uuid4().hex, say) as weighing:
        lab, task = weighing.lab, weighing.config.task
        tree, ignored = _as_allowed(lab, head)
        before, after = (
            Side(weighing.code(it), task.gate_split, "judge", name)
            for it, name in ((base, "the base"), (tree, "head"))
        )
        outcome, reason = await _contest(weighing, before, after)
        listed, is_exact = one_line(", ".join(ignored), 600), task.metric.exact
        caveats = {
            f"Head changes files that it may not, and was judged with the base's: {listed}.": ignored,
            "There was no sandbox, so head's code could read the held-out data.": not lab.sandbox.sealed,
            "Nothing is held out, so code that only suits the dev data would pass.": not (
                task.eval.test or is_exact
            ),
            "To prove gains, use $ARBOR_SEED, print `per_example`, or set task.metric.exact if it is no sample.": (
                outcome and outcome.gain > 0 and not outcome.interval and not is_exact
            ),
        }
        return Judgement(
            verdict="better" if outcome and outcome.is_proven else "not_better",
            base=base,
            head=head,
            reason=lab.redact(reason),
            outcome=outcome,
            ignored=ignored,
            caveats=[text for text, holds in caveats.items() if holds],
        )


async def _contest(weighing: Scales, before: Side, after: Side) -> tuple[Outcome | None, str]:
    if before.code.tree == after.code.tree:
        return None, "Head changes nothing that it may change."
    try:
        outcome = await weighing.duel(
            before, after, _OF_THE_RATE * weighing.config.gate.false_merge_rate
        )
    except NoScore as error:
        if not str(error).startswith(after.name):
            raise
        await weighing.run(before)  # if that fails too, the fault is not head's
        on_dev = await weighing.study.measurer.measure(
            after.code, "dev", weighing.config.seed, purpose="probe"
        )
        return (
            None,
            f"{error.public.capitalize()} {f'On dev, {on_dev.error}' if on_dev.error else 'Its log is held out.'}",
        )
    return outcome, outcome.reason


def _commit(git: Git, name: str) -> str:
    if name.startswith("-") or not (commit := git.resolve(f"{name}^{{commit}}")):
        raise UsageError(
            f"{name} is no commit of this repository. In a shallow clone, fetch it first."
        )
    return commit


def _as_allowed(lab: Lab, head: str) -> tuple[str, list[str]]:
    """Head's tree, with the base's version of each file that a node could not change; and those files."""
    git, protection = lab.git, lab.protection
    then, now = (protection.key_values(partial(git.content, commit)) for commit in (lab.base, head))
    keyed = {file for file, key in protection.keys if then[f"{file}:{key}"] != now[f"{file}:{key}"]}
    changes = {
        path: record.removeprefix(":").split()
        for path, record in git.changes(lab.base, head).items()
    }
    ignored = [path for path in changes if path in keyed or protection.objection(path)]
    blobs = {path: changes[path][2] if path in lab.policy.tracked else None for path in ignored}
    return git.commit_on(
        head, blobs, "", {path: changes[path][0] for path in ignored}
    ).tree, ignored


def _settings_at(base: str, typed: Invocation) -> Settings:
    """From the base's own files, and from the user's that git doesn't have."""
    git, project = Git(typed.cwd), typed.cwd
    with tempfile.TemporaryDirectory() as scratch:
        for entry in git.paths("ls-tree", "-r", "--long", base):
            mode, _, blob, size, name = entry.split(maxsplit=4)
            if (
                name.endswith((".yaml", ".yml"))
                and mode.startswith("100")
                and int(size) <= MAX_BYTES
            ):
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(git.blob(blob))
        own = git.paths(
            "ls-files",
            "--others",
            "--",
            *precedence.PROJECT_FILES,
            f"{precedence.CONTRACTS}/*.yaml",
            "*plugins/*.yaml",
        )
        for name in (name for name in own if not Path(scratch, name).exists()):
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(project / name, Path(scratch, name))
        settings = compose(typed.model_copy(update={"cwd": Path(scratch)}))
    if not settings.config.task.eval.dev or settings.config.task.example:
        raise UsageError(
            "The base has no evaluation. Commit an arbor.yaml before it, or give one with --config."
        )
    given = (
        [os.path.relpath(typed.config_file, project)]
        if typed.config_file and project in typed.config_file.parents
        else []
    )
    private = [*settings.private_files, *given, *precedence.PROJECT_FILES]
    settings = from_the_top(
        replace(settings, repo=project, private_files=list(dict.fromkeys(private)), base=base)
    )
    _check_preparation(settings)
    return settings


def _check_preparation(settings: Settings) -> None:
    """These steps run in the checkout, outside the sandbox, so they must be the base's."""
    config, git = settings.config, Git(settings.repo / settings.config.task.folder)
    if not (
        command := " ; ".join(filter(None, [config.task.prepare, config.hooks.on_workspace_setup]))
    ):
        return
    changed = git.paths("diff", "--name-only", "--relative", str(settings.base))
    if named := list(scripts(command, changed)):
        raise UsageError(
            f"{named[0]} prepares the data unconfined, and your checkout's differs from the base's. "
            f"Judge from the base: git switch --detach {str(settings.base)[:10]}"
        )
