"""Says what Arbor takes for protected, editable, hidden and input, and how to overrule it."""

from arbor.errors import UsageError
from arbor.lab.repo.builds import COMPILED, find_builds
from arbor.lab.repo.editable import editable_files
from arbor.lab.repo.host_environments import host_environments
from arbor.lab.repo.project import Project
from arbor.lab.repo.reads import Reads
from arbor.views.data.terms import describe_editable

_MOST_LISTED = 8
_ALWAYS_PROTECTED = (
    "Arbor's and DVC's own files, those with held-out commands or scores, .env files, private "
    "keys, .gitattributes, .gitmodules, .lfsconfig"
)


def describe_files(project: Project) -> list[tuple[str, str]]:
    """Return a label and a few sentences for each kind of file, once the baseline has run."""
    rows = [
        ("Protected", _protected(project)),
        ("Editable", f"{describe_editable(project.task, editable_files(project))}."),
        ("Hidden", _hidden(project)),
        ("Inputs", describe_inputs(project)),
    ]
    return [(label, text) for label, text in rows if text]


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
    protection = project.protection
    named = project.task.protected
    guessed = [pattern for pattern in protection.patterns if pattern not in named]
    sentences = []
    if named:
        sentences.append(f"{_all(project, named)}.")
    if guessed:
        sentences.append(
            f"{_all(project, guessed)}, which the evaluation seems to rely on. To open one, name "
            "it in task.editable, or for a script or data add '!NAME' to task.protected."
        )
    always = _ALWAYS_PROTECTED
    if not project.task.eval.outputs:
        always += ", and a new module in the place of one that the evaluation may import"
    sentences.append(f"Also protected are {always}." if sentences else f"{always}.")
    return " ".join(sentences)


def _hidden(project: Project) -> str:
    task = project.task
    sentences = []
    if task.hidden:
        sentences.append(f"{_all(project, task.hidden)}.")
    if task.labels or task.answers:
        sentences.append(f"{_all(project, [*task.labels, *task.answers])}, for the scorer alone.")
    if found := describe_held_out(project):
        sentences.append(found)
    if task.eval.test and not sentences:
        return (
            "nothing, since Arbor found no file that only the held-out runs use. "
            "If there is one, name it in task.hidden."
        )
    return " ".join(sentences)


def describe_held_out(project: Project) -> str:
    """Name the held-out files that Arbor has found itself, or return an empty text."""
    sharing = project.inputs.sharing
    sentences = []
    if sharing.hidden:
        sentences.append(
            f"{_all(project, sharing.hidden)}: used only by held-out runs, or a copy of a held-out "
            "file."
        )
    if sharing.labels:
        sentences.append(
            f"{_all(project, sharing.labels)}: read only by the held-out scorer, or a copy of its "
            "labels. If task.eval.produce may read one, name it in task.hidden."
        )
    if sharing.hidden or sharing.labels:
        sentences.append(
            "A node that writes one is void. If one is the solution's, name it in task.editable, "
            "and if it is no secret, add '!NAME' to task.hidden."
        )
    if sharing.exposed:
        sentences.append(
            f"Agents can read {_some(project, sharing.exposed)}, though that seems to be held "
            "out: dev needs it too, or it lies among dev's files. Keep held-out data in a file or "
            "folder that dev never opens. If it holds no held-out example, add '!NAME' to "
            "task.hidden."
        )
    return " ".join(sentences)


def describe_inputs(project: Project) -> str:
    """Name the files outside git that agents and evaluations get, or return an empty text."""
    inputs = project.inputs
    policy = project.policy
    arbors_own = host_environments(project.repo)
    names = [name for name in inputs.shared if name not in arbors_own]
    names = [name for name in names if not policy.is_masked(name)]
    sentences = []
    if names:
        sentences.append(f"{_some(project, names)}: outside git, and the same for every node.")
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
