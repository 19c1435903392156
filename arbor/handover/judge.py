"""`arbor judge`: compares a change with what it was made on, by the base's evaluation."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

from arbor.config import Invocation
from arbor.errors import UsageError
from arbor.gate.claim import Claim
from arbor.handover import pull_request
from arbor.handover.base_settings import settings_at
from arbor.lab import Git, preflight, scaffold
from arbor.lab.repo.paths import Patterns
from arbor.lab.repo.project import Project
from arbor.lab.repo.seeds import ONLY_A_SEED, only_changes_seeds
from arbor.lab.repo.submodules import with_own_submodules
from arbor.measure.commit_sides import CommitSide, NoiseTest
from arbor.measure.compare import CandidateFailed, compare
from arbor.measure.testbed import Testbed, open_testbed
from arbor.text import one_line
from arbor.tree import Record
from arbor.views.rendering import render

# A check runs again with every push, and each run is another chance to be lucky.
_SHARE_OF_THE_RATE = 0.2
_ARBORS_FILES = Patterns([*scaffold.PROTECTED, scaffold.LOCK])
_PACKAGE_LISTS = Patterns(
    [
        "requirements*.txt",
        "environment.y*ml",
        "uv.lock",
        "poetry.lock",
        "Pipfile.lock",
        "package-lock.json",
        "yarn.lock",
        "pnpm-lock.yaml",
    ]
)
_VERDICTS = {
    "better": "Head is better, beyond noise",
    "not_better": "Head is not proven to be better",
}


class Judgement(Record):
    verdict: Literal["better", "not_better"]
    base: str  # the commit that head was compared with
    head: str
    reason: str
    outcome: Claim | None  # None if head has no score
    ignored: list[str]  # files that head changes, and that were taken from the base
    caveats: list[str]

    def in_words(self) -> str:
        lines = [f"{_VERDICTS[self.verdict]}."]
        if self.outcome:
            lines.append(
                f"{pull_request.headline(self.outcome)} {pull_request.proof(self.outcome)}"
            )
        return "\n".join([*lines, self.reason, *self.caveats])

    def as_markdown(self) -> str:
        claim = self.outcome
        return render(
            "judgement.md",
            it=self,
            verdict=_VERDICTS[self.verdict],
            outcome=claim,
            headline=pull_request.headline(claim) if claim else "",
            proof=pull_request.proof(claim) if claim else "",
        )


async def judge(
    typed: Invocation,
    base_name: str,
    head_name: str,
    say: Callable[[str], None],
    direct: bool = False,
) -> Judgement:
    """Compare head with what it was made on, or, if `direct`, with the base as it is."""
    preflight.check_usable(typed.cwd)
    git = Git(typed.cwd)
    base = _resolve(git, base_name)
    head = _resolve(git, head_name)
    start = base if direct else _starting_point(git, base, head)

    settings = settings_at(base, typed)
    whole_base, whole_start, whole_head = with_own_submodules(
        Git(settings.repo), [base, start, head]
    )
    async with open_testbed(replace(settings, base=whole_base)) as testbed:
        before, _ = _without_forbidden_changes(testbed.project, whole_start)
        after, replaced = _without_forbidden_changes(testbed.project, whole_head)
        changed = testbed.project.git.changed(whole_start, whole_head)
        ignored = [path for path in changed if path in replaced]
        claim, reason = await _compare(testbed, before, after, say)

        caveats = _caveats(testbed, claim, changed, ignored)
        if start != base:
            caveats.append(
                f"Head was made on {start[:10]}, and is compared with that. The base has moved on "
                f"to {base[:10]}: rebase head to judge it there."
            )
        return Judgement(
            verdict="better" if claim and claim.is_proven else "not_better",
            base=start,
            head=head,
            reason=testbed.seal.secrets(reason),
            outcome=claim,
            ignored=ignored,
            caveats=caveats,
        )


def _starting_point(git: Git, base: str, head: str) -> str:
    """Return the commit that head was made on. What the base has done since is not head's work."""
    _, output, _ = git.attempt("merge-base", "--all", base, head)
    shared = output.split()
    if shared == [head]:  # an earlier commit against a later one
        return base
    if len(shared) == 1:
        return shared[0]

    if shared:
        cure = "Merge the base into head"
    elif git("rev-parse", "--is-shallow-repository") == "true":
        cure = "This clone is shallow, so run `git fetch --unshallow`"
    else:
        cure = "They share no history. Name another base"
    raise UsageError(
        f"Arbor can't tell which commit head was made on. {cure}, "
        "or add --direct to compare the two as they are."
    )


def _resolve(git: Git, name: str) -> str:
    commit = None if name.startswith("-") else git.resolve(f"{name}^{{commit}}")
    if not commit:
        raise UsageError(
            f"{name} is no commit of this repository. In a shallow clone, fetch it first."
        )
    return commit


def _without_forbidden_changes(project: Project, commit: str) -> tuple[str, set[str]]:
    """Take the files that a node could not change from the base. Return that tree, and them."""
    git = project.git
    protection = project.protection
    values_before = protection.key_values(partial(git.content, project.base))
    values_after = protection.key_values(partial(git.content, commit))
    with_changed_keys = set()
    for file, key in protection.keys:
        if values_before[f"{file}:{key}"] != values_after[f"{file}:{key}"]:
            with_changed_keys.add(file)

    blobs: dict[str, str | None] = {}
    modes = {}
    for path, record in git.changes(project.base, commit).items():
        if path in with_changed_keys or protection.objection(path):
            old_mode, _, old_blob, *_ = record.removeprefix(":").split()
            blobs[path] = old_blob if path in project.policy.tracked else None
            modes[path] = old_mode
    return git.commit_on(commit, blobs, "", modes).tree, set(blobs)


async def _compare(
    testbed: Testbed, base_tree: str, head_tree: str, say: Callable[[str], None]
) -> tuple[Claim | None, str]:
    """Return the claim, if head has a score, and the reason for the verdict."""
    config = testbed.config
    base_code = testbed.code_of(base_tree)
    head_code = testbed.code_of(head_tree)
    if base_code.tree == head_code.tree:
        return None, "Head changes nothing that it may change."
    git = testbed.project.git
    if only_changes_seeds(git, base_tree, head_tree, git.changed(base_tree, head_tree)):
        return None, f"Head was not run: {ONLY_A_SEED}."

    salt = uuid.uuid4().hex
    split = config.task.gate_split
    base = CommitSide(testbed.measurer, base_code, split, salt, "the base", say)
    head = CommitSide(testbed.measurer, head_code, split, salt, "head", say)
    risk = _SHARE_OF_THE_RATE * config.gate.false_merge_rate
    try:
        claim = await compare(
            testbed.measurer, base, head, NoiseTest(config, testbed.runs, risk, base.name)
        )
    except CandidateFailed as error:
        on_dev = await testbed.measurer.measure(head_code, "dev", config.seed, purpose="probe")
        detail = f"On dev, {on_dev.error}" if on_dev.error else "Its log is held out."
        return None, f"{error.public.capitalize()} {detail}"
    return claim, claim.reason


def _caveats(
    testbed: Testbed, claim: Claim | None, changed: list[str], ignored: list[str]
) -> list[str]:
    task = testbed.config.task
    caveats = []
    forbidden = ignored
    if scaffold.SPEC in ignored:  # a study's own branch, to which Arbor added its DVC stage
        forbidden = [path for path in ignored if path not in _ARBORS_FILES]
    if forbidden:
        names = one_line(", ".join(forbidden), 600)
        caveats.append(
            f"Head changes files that it may not, and was judged with the base's: {names}."
        )
    package_lists = [path for path in changed if path in _PACKAGE_LISTS and path not in ignored]
    if package_lists and not task.setup:
        caveats.append(
            f"Head changes {one_line(', '.join(package_lists), 300)}, but both sides ran with the "
            "packages that are installed here. With task.setup, each installs its own."
        )
    if claim and claim.is_proven and task.eval.final:
        caveats.append("The final split was not scored: a check that runs often would use it up.")
    if claim and claim.standing == "unproven":  # its conclusion has named the first
        caveats += [str(gap) for gap in claim.missing[1:]]
    return caveats
