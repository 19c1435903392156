"""The shell lines that evaluate a fresh clone of trunk with git and DVC alone. $REPO is the user's checkout."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from posixpath import dirname
from shlex import quote

from arbor.lab.dvc import scaffold
from arbor.lab.lab import Lab
from arbor.lab.repo.paths import folders_of, is_within

_MOST_NAMED = 6


def recipe(lab: Lab) -> list[str]:
    task, pipeline, python = lab.config.task, lab.pipeline, lab.python
    lines = ["git submodule update -q --init --recursive"] if lab.policy.submodules else []
    lines += [] if task.prepare and task.example else _inputs(lab)
    if ignored := scaffold.pointer_patterns(
        pipeline
    ):  # or DVC would copy the linked data, or fetch it again
        target = quote(str(PurePosixPath(pipeline.project, ".dvcignore")))
        lines.append(f"printf '\\n%s' {' '.join(map(quote, ignored))} >> {target}")
    cache = pipeline.cache
    place = (
        f'"$REPO"/{quote(str(cache.relative_to(lab.repo)))}'
        if lab.repo in cache.parents
        else quote(str(cache))
    )
    if task.artifacts:
        lines.append(f"dvc cache dir --local {place} && dvc checkout -q --allow-missing")
    if python.installed_roots:  # or an editable install would run the user's own checkout
        roots = ":".join(
            f'"$PWD"/{quote(root)}' if root != "." else '"$PWD"' for root in python.installed_roots
        )
        lines.append(f"export PYTHONPATH={roots}${{PYTHONPATH:+:$PYTHONPATH}}")
    return [*lines, f"dvc repro {'-f ' if task.uses_dvc_stages else ''}{scaffold.DEV_STAGE}"]


def _inputs(lab: Lab) -> Iterator[str]:
    """Links to the user's data. uv makes an environment of its own, and would alter one that it was given."""
    inputs, policy, by_folder = lab.inputs, lab.policy, defaultdict(list)
    elsewhere = [*policy.submodules, *(policy.environments if "uv.lock" in policy.tracked else [])]
    for name in inputs.shared:
        if not policy.is_masked(name, scoring=True) and not is_within(name, elsewhere):
            by_folder[dirname(name) or "."].append(name)
    if missing := sorted(
        {*by_folder, *inputs.folders} - {".", *folders_of(policy.tracked - {*lab.reports})}
    ):
        yield f"mkdir -p {' '.join(map(quote, missing))}"
    for folder, names in by_folder.items():
        sources = [f'"$REPO"/{quote(name)}' for name in names]
        if len(names) > _MOST_NAMED and all(
            suffixes := {PurePosixPath(name).suffix for name in names}
        ):
            plain = [
                name
                for name in [*policy.tracked, *inputs.sharing.written]
                if (dirname(name) or ".") == folder
            ]
            if not any(name.endswith(tuple(suffixes)) for name in plain):
                sources = [
                    f'"$REPO"/{quote(folder)}/*{quote(suffix)}' for suffix in sorted(suffixes)
                ]
        yield f"ln -s {' '.join(sources)} {quote(folder)}/"
    yield from (f'cp "$REPO"/{quote(name)} {quote(name)}' for name in inputs.sharing.copied)
