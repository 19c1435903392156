"""The research contract: the user's settings and what intake adds to them, until they are saved."""

from pathlib import Path
from typing import Any

from arbor.config import Config, Invocation, Settings, keys
from arbor.config.keys import Key
from arbor.config.loading import overrides, precedence
from arbor.config.loading.compose import SAFEGUARDS, compose
from arbor.config.loading.files import read_yaml, to_yaml
from arbor.config.loading.layer import union
from arbor.lab.repo.preflight import ignore_contents

Terms = dict[Key, Any]
GOAL = ("task", "goal")
_OF_ONE_RUN = (
    "llm",
    "ui",
    "git",
)  # how this run reaches a model, a person or a branch: never saved
_HEADER = "# The research contract, which `arbor run` reads. `arbor config` prints every setting.\n"


class Contract:
    """Each change is an override. One that is refused leaves the contract as it was."""

    def __init__(self, invocation: Invocation) -> None:
        self._place = invocation.model_copy(update={"overrides": [], "goal": None})
        self._typed = [
            *invocation.overrides,
            *_written({GOAL: invocation.goal} if invocation.goal else {}),
        ]
        self._drafts: Terms = {}  # a model's
        self._changes: list[str] = []  # the user's
        self.settings = self._compose(self._typed)

    @property
    def state(self) -> tuple[Terms, list[str]]:
        """To go back to."""
        return self._drafts, self._changes

    @state.setter
    def state(self, state: tuple[Terms, list[str]]) -> None:
        self._update(*state)

    def override(self, *changes: str) -> None:
        self._update(self._drafts, [*self._changes, *changes])

    def set(self, terms: Terms) -> None:
        self.override(*_written(terms))

    def draft(self, terms: Terms) -> None:
        """A model that nobody asked for a change can fill gaps and add safeguards, but not undo the user."""
        theirs = _flat(self._compose([*self._typed, *self._changes]).config, exclude_unset=True)
        drafts = dict(self._drafts)
        for key, value in terms.items():
            if key[-1] in SAFEGUARDS:
                drafts[key] = union(theirs.get(key), value)
            elif not any(other[: len(key)] == key for other in theirs):
                drafts[key] = value
        self._update(drafts, self._changes)

    def use_plugin(self, name: str, profile: str = "none") -> None:
        """Drafts go, because they would hide the plugin's own terms."""
        self._update(
            {}, [*self._changes, *_written({("plugin",): name, ("plugin_profile",): profile})]
        )

    def reset_plugin(self) -> None:
        self._update({}, [change for change in self._changes if not change.startswith("plugin")])

    def save(self) -> Path | None:
        """Makes plain `arbor run` give these settings. A project file is never rewritten, so git sees no edit."""
        if self.settings.config.task.example:
            return None  # a bundled task reads no project file
        cwd, project = self._place.cwd, precedence.project_file(self._place)
        path = precedence.contract_file(cwd, project) if project else cwd / "arbor.yaml"
        saved = dict(keys.leaves(read_yaml(path))) if path.exists() else {}
        choices = overrides.command_line([*self._typed, *self._changes]).choices
        if named := {
            (group,): choices[group] or "none"
            for group in ("plugin", "plugin_profile")
            if group in choices
        }:
            saved = _write(path, saved | named)
        wanted, plain = _flat(self.settings.config), _flat(self._compose([]).config)
        stated = (
            _flat(self.settings.config, exclude_unset=True) if not project and not named else {}
        )
        news = {
            key: value
            for key, value in wanted.items()
            if (key not in plain or value != plain[key] or (key[0] == "task" and key in stated))
            and key[0] not in _OF_ONE_RUN
            and not keys.is_secret(key[-1])
        }
        if news:
            _write(path, saved | news)
        self._update(self._drafts, self._changes)  # the new file is private too
        return path if path.exists() or not project else project

    def _update(self, drafts: Terms, changes: list[str]) -> None:
        self.settings = self._compose([*self._typed, *_written(drafts), *changes])
        self._drafts, self._changes = drafts, changes

    def _compose(self, typed: list[str]) -> Settings:
        return compose(self._place.model_copy(update={"overrides": typed}))


def _written(terms: Terms) -> list[str]:
    return [overrides.quoted(keys.dotted(key), value) for key, value in terms.items()]


def _flat(config: Config, exclude_unset: bool = False) -> Terms:
    return dict(keys.leaves(config.model_dump(mode="json", exclude_unset=exclude_unset)))


def _write(path: Path, terms: Terms) -> Terms:
    if path.parent.parts[-2:] == precedence.CONTRACTS.parts:
        ignore_contents(path.parent)
    path.write_text(_HEADER + to_yaml(keys.nested(terms)), encoding="utf-8")
    return terms
