"""Says what Arbor takes for protected, editable, hidden and input, and how to overrule it."""

from arbor.config import Task
from arbor.errors import UsageError
from arbor.lab.repo.builds import COMPILED, find_builds
from arbor.lab.repo.editable import editable_files
from arbor.lab.repo.host_environments import host_environments
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.project import Project
from arbor.lab.repo.reads import Reads
from arbor.views.data.terms import Row, describe_editable

_MOST_LISTED = 8
_CODE_SUFFIXES = (
    ".py",
    ".ipynb",
    ".sh",
    ".R",
    ".jl",
    ".c",
    ".cpp",
    ".cu",
    ".rs",
    ".go",
    ".js",
    ".ts",
)
_NO_SCRIPT_FOUND = (
    "none of your files, since the evaluation's commands name no script that must stay as it is. "
    "If a file computes the score, name it in task.protected."
)


def describe_files(project: Project) -> list[Row]:
    """Return a label and a few sentences for each kind of file, once the baseline has run."""
    rows = [
        ("Editable", f"{describe_editable(project.task, _worth_editing(project))}."),
        ("Protected", _protected(project)),
        ("Hidden", _hidden(project)),
        ("Inputs", _inputs(project)),
    ]
    return [(label, text) for label, text in rows if text]


def describe_always_protected(task: Task) -> str:
    """Name what no node may change in any project. A node that does is void, so users are told."""
    text = (
        "Always protected: Arbor's and DVC's own files, files with held-out commands or scores, "
        ".env files, private keys, .gitattributes, .gitmodules and .lfsconfig."
    )
    if not task.eval.outputs:
        text += " No new module may take the name of one that the evaluation could import."
    return text


def _worth_editing(project: Project) -> list[str]:
    """Return the editable files, but for those that a run writes, such as a metrics file.

    Code comes first, since only the start of the list is shown.
    """
    reports = project.reports
    names = [name for name in editable_files(project) if not is_within(name, reports)]
    names = [name for name in names if not project.is_committed_by_product(name)]
    return sorted(names, key=lambda name: not name.endswith(_CODE_SUFFIXES))


def _as_typed(project: Project, names: list[str]) -> list[str]:
    """Return each name once, from the folder in which the user's settings start."""
    folder = project.task.folder
    if folder:
        names = [name.removeprefix(f"/{folder}/").removeprefix(f"{folder}/") for name in names]
    return list(dict.fromkeys(names))


def _all(project: Project, names: list[str]) -> str:
    return ", ".join(_as_typed(project, names))


def _some(project: Project, names: list[str]) -> str:
    text = _all(project, names[:_MOST_LISTED])
    more = len(names) - _MOST_LISTED
    return f"{text} and {more} more" if more > 0 else text


def _protected(project: Project) -> str:
    """List every pattern, since a node that changes any such file is void."""
    named = project.task.protected
    folders = tuple(pattern.removesuffix("**") for pattern in named if pattern.endswith("/**"))
    guessed = []
    for pattern in project.protection.patterns:
        if pattern not in named and not pattern.startswith(folders):
            guessed.append(pattern)

    sentences = []
    if named:
        sentences.append(_with_exceptions(project, named))
    if guessed:
        opening = "Arbor protects " if named else ""
        sentences.append(
            f"{opening}{_all(project, guessed)}, which the evaluation seems to rely on. "
            "To unprotect a script or a data file, add '!NAME' to task.protected."
        )
        if project.protection.guessed.tests or project.protection.guessed.keys:
            sentences.append("For a test or a key, name its file in task.editable.")
    return " ".join(sentences) or _NO_SCRIPT_FOUND


def _with_exceptions(project: Project, patterns: list[str]) -> str:
    """Return a sentence that lists the patterns, with each `!NAME` in words."""
    included = [pattern for pattern in patterns if not pattern.startswith("!")]
    excluded = [pattern[1:].lstrip("/") for pattern in patterns if pattern.startswith("!")]
    parts = []
    if included:
        parts.append(_all(project, included))
    if excluded:
        parts.append(f"not {_all(project, excluded)}, as you have set")
    return f"{', but '.join(parts)}."


def _hidden(project: Project) -> str:
    task = project.task
    sentences = []
    if task.hidden:
        sentences.append(_with_exceptions(project, task.hidden))
    if task.labels or task.answers:
        answers = _all(project, [*task.labels, *task.answers])
        sentences.append(f"Only the scorer can read {answers}.")
    sentences += _found_held_out(project)
    if task.eval.test and not sentences:
        return (
            "nothing, since Arbor found no file that only the held-out runs use. "
            "If there is one, name it in task.hidden."
        )
    return " ".join(sentences)


def _found_held_out(project: Project) -> list[str]:
    """Return sentences on the held-out files that Arbor has found itself."""
    sharing = project.inputs.sharing
    sentences = []
    if sharing.hidden:
        sentences.append(
            f"{_all(project, sharing.hidden)}, which only held-out runs use (or copies of such)."
        )
    if sharing.labels:
        sentences.append(
            f"{_all(project, sharing.labels)}, which only the held-out scorer reads (or copies of "
            "such). If task.eval.produce may read one, name it in task.hidden."
        )
    if sharing.hidden or sharing.labels:
        sentences.append(
            "If one is no secret, add '!NAME' to task.hidden. "
            "If the model must edit it, name it in task.editable."
        )
    if sharing.exposed:
        sentences.append(
            f"The model can read {_some(project, sharing.exposed)}, though that seems to be held "
            "out: dev needs it too, or it lies among dev's files. Keep held-out data in a file or "
            "folder that dev never opens. If it holds no held-out example, add '!NAME' to "
            "task.hidden."
        )
    return sentences


def _inputs(project: Project) -> str:
    """Name the files outside git that agents and evaluations get, or return an empty text."""
    inputs = project.inputs
    policy = project.policy
    arbors_own = host_environments(project.repo)
    names = [name for name in inputs.shared if name not in arbors_own]
    names = [name for name in names if not policy.is_masked(name)]
    sentences = []
    if names:
        sentences.append(f"{_some(project, names)} (not in git, and the same for every run).")
        if project.task.data is None:
            sentences.append("To choose others, list them in task.data.")
    if inputs.builds and not inputs.sharing.builds:
        sentences.append(f"Each run goes without your own build: {_some(project, inputs.builds)}.")
    return " ".join(sentences)


def describe_new_files(project: Project) -> str:
    """Name the ignored files that have come since a study began, or return an empty text."""
    if not project.inputs.added:
        return ""
    return (
        "These ignored files have come since the study began, and evaluations go without them: "
        f"{_some(project, project.inputs.added)}. If one is an input, start a new study."
    )


def check_builds_follow_source(project: Project, reads: Reads | None, written: list[str]) -> None:
    """Refuse a baseline that runs the user's own build of source that a node may change."""
    inputs = project.inputs
    committed = _committed_builds(project, reads, written)
    if not inputs.sharing.builds and not committed:
        return
    sources = [name for name in editable_files(project) if name in COMPILED]
    is_built_again = reads is not None and not reads.on_dev.isdisjoint(sources)
    if not sources or is_built_again:
        return
    harm = f"so a change to {_as_typed(project, sources)[0]} would not be scored"
    other_cure = "If that source is not to be improved, add it to task.protected."
    if inputs.sharing.builds:
        raise UsageError(
            f"The baseline runs only with your own build ({_some(project, inputs.builds)}), "
            f"{harm}. Put the command that builds it in task.setup. {other_cure} "
            "If the build is not of this project, list your inputs in task.data."
        )
    raise UsageError(
        f"The baseline runs a committed build ({_some(project, committed)}) and builds nothing, "
        f"{harm}. Remove the build from git, and put the command that makes it in task.setup. "
        f"{other_cure}"
    )


def _committed_builds(project: Project, reads: Reads | None, written: list[str]) -> list[str]:
    """Return the builds in git that dev uses as they are."""
    tracked = project.policy.tracked
    used = reads.on_dev if reads else project.protection.default_scripts
    unchanged = sorted(tracked.intersection(used).difference(written))
    # A folder called build/ may hold the scripts that people wrote.
    names = [name for name in unchanged if not name.endswith((".py", ".sh"))]
    return find_builds(project.repo, names, tracked)
