"""The research contract: the user's settings and what intake adds to them, until they are saved."""

from pathlib import Path
from typing import Any, NamedTuple

from arbor.agents.llm.models import check_cost_limits
from arbor.config import Config, Invocation, Settings, keys
from arbor.config.keys import Key
from arbor.config.loading import overrides, project_files
from arbor.config.loading.compose import SAFEGUARDS, compose
from arbor.config.loading.files import read_yaml, to_yaml
from arbor.config.loading.layer import union
from arbor.errors import UsageError
from arbor.lab.repo.preflight import ignore_contents

Terms = dict[Key, Any]
GOAL = ("task", "goal")

# These sections say how one run reaches a model, a person or a branch.
_NEVER_SAVED = ("llm", "ui", "git")
_HEADER = "# The research contract, which `arbor run` reads. `arbor config` prints every setting.\n"


class Amendments(NamedTuple):
    """What intake has added to the command line."""

    drafts: Terms  # a model's
    changes: list[str]  # the user's, as overrides


class Contract:
    """Settings that are changed by overrides. One that is refused leaves them as they were."""

    def __init__(self, invocation: Invocation) -> None:
        self._bare_invocation = invocation.model_copy(update={"overrides": [], "goal": None})
        self._command_line = list(invocation.overrides)
        if invocation.goal:
            self._command_line += _as_overrides({GOAL: invocation.goal})
        self._drafts: Terms = {}
        self._changes: list[str] = []
        self.settings = self._compose(self._command_line)

    def snapshot(self) -> Amendments:
        """Return what `restore` needs to come back to this point."""
        return Amendments(self._drafts, self._changes)

    def restore(self, snapshot: Amendments) -> None:
        """Undo all that was changed since the snapshot."""
        self._update(snapshot.drafts, snapshot.changes)

    def reload(self) -> None:
        """Compose the settings again, after a config file has changed."""
        self._update(self._drafts, self._changes)

    def override(self, *changes: str) -> None:
        """Apply the user's changes, each written as KEY=VALUE."""
        before = self.snapshot()
        self._update(self._drafts, [*self._changes, *changes])
        try:
            check_cost_limits(self.settings.config)  # so does the study, but only once it is saved
        except UsageError:
            self.restore(before)
            raise

    def set(self, terms: Terms) -> None:
        """Apply terms that the user gave or asked for."""
        self.override(*_as_overrides(terms))

    def draft(self, terms: Terms) -> None:
        """Apply terms that a model proposed unasked.

        They can fill gaps and add safeguards, but not undo what the user set.
        """
        user_config = self._compose([*self._command_line, *self._changes]).config
        user_terms = _flatten(user_config, exclude_unset=True)
        drafts = dict(self._drafts)
        for key, value in terms.items():
            is_set_by_user = any(user_key[: len(key)] == key for user_key in user_terms)
            if key[-1] in SAFEGUARDS:
                drafts[key] = union(user_terms.get(key), value)
            elif not is_set_by_user:
                drafts[key] = value
        self._update(drafts, self._changes)

    def use_plugin(self, name: str, profile: str = "none") -> None:
        """Load a plugin, and drop the drafts, which would hide the plugin's own terms."""
        choice = _as_overrides({("plugin",): name, ("plugin_profile",): profile})
        self._update({}, [*self._changes, *choice])

    def reset_plugin(self) -> None:
        """Go back to the plugin that intake began with, and drop the drafts."""
        changes = [change for change in self._changes if not change.startswith("plugin")]
        self._update({}, changes)

    def save(self) -> Path | None:
        """Make plain `arbor run` give these settings, and return the file that holds them.

        A project file is never rewritten, so git sees no edit.
        """
        if self.settings.config.task.example:
            return None  # a bundled task reads no project file
        cwd = self._bare_invocation.cwd
        project_file = project_files.project_file(self._bare_invocation)
        path = (
            project_files.contract_file(cwd, project_file) if project_file else cwd / "arbor.yaml"
        )
        saved = dict(keys.leaves(read_yaml(path))) if path.exists() else {}

        # The plugin is saved first, so that its own terms aren't copied into the file.
        plugin_terms = self._plugin_terms()
        if plugin_terms:
            saved |= plugin_terms
            _write(path, saved)
        unsaved = self._unsaved_terms(whole_task=not project_file and not plugin_terms)
        if unsaved:
            _write(path, saved | unsaved)

        self.reload()  # so that the new file is among the private ones
        if project_file and not path.exists():
            return project_file
        return path

    def _plugin_terms(self) -> Terms:
        choices = overrides.command_line([*self._command_line, *self._changes]).choices
        terms: Terms = {}
        for group in ("plugin", "plugin_profile"):
            if group in choices:
                terms[(group,)] = choices[group] or "none"
        return terms

    def _unsaved_terms(self, whole_task: bool) -> Terms:
        """Return the terms that plain `arbor run` would not give.

        With `whole_task`, add every term of the task that was stated, even at its default.
        """
        from_files = _flatten(self._compose([]).config)
        stated = _flatten(self.settings.config, exclude_unset=True)
        unsaved = {}
        for key, value in _flatten(self.settings.config).items():
            if key[0] in _NEVER_SAVED or keys.is_secret(key[-1]):
                continue
            differs = key not in from_files or value != from_files[key]
            is_stated_in_task = key[0] == "task" and key in stated
            if differs or (whole_task and is_stated_in_task):
                unsaved[key] = value
        return unsaved

    def _update(self, drafts: Terms, changes: list[str]) -> None:
        # Composed first, so that nothing is kept if that fails.
        self.settings = self._compose([*self._command_line, *_as_overrides(drafts), *changes])
        self._drafts = drafts
        self._changes = changes

    def _compose(self, all_overrides: list[str]) -> Settings:
        return compose(self._bare_invocation.model_copy(update={"overrides": all_overrides}))


def _as_overrides(terms: Terms) -> list[str]:
    return [overrides.quoted(keys.dotted(key), value) for key, value in terms.items()]


def _flatten(config: Config, exclude_unset: bool = False) -> Terms:
    return dict(keys.leaves(config.model_dump(mode="json", exclude_unset=exclude_unset)))


def _write(path: Path, terms: Terms) -> None:
    if path.parent.parts[-2:] == project_files.CONTRACTS.parts:
        ignore_contents(path.parent)
    path.write_text(_HEADER + to_yaml(keys.nested(terms)), encoding="utf-8")
