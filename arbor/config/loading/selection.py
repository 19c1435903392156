"""Selects the layer for each slot of conf/config.yaml, which gives the slots their order."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from arbor.config import keys
from arbor.config.loading import groups, interpolation, merging, project_files
from arbor.config.loading.files import read_yaml, user_file
from arbor.config.loading.groups import Option
from arbor.config.loading.layer import SECTION_GROUPS, STORED_STUDY, Default, Layer
from arbor.config.loading.overrides import command_line
from arbor.config.settings import Invocation
from arbor.errors import UsageError
from arbor.text import did_you_mean

EXAMPLE = ("task", "example")

Slots = dict[str, Layer]

# The slots that may choose the plugin and the profile, the strongest first.
_TYPED_CHOOSERS = ("command_line", "task")
_CHOOSERS = (*_TYPED_CHOOSERS, "contract", "project_file", "user_file")
_NO_OPTION = ("", "none")


def for_invocation(invocation: Invocation) -> Slots:
    """Return the layers of a new study, by slot."""
    cwd = invocation.cwd
    typed = command_line(invocation.overrides)
    if invocation.goal:
        typed.values["task", "goal"] = invocation.goal
    typed.notices += interpolation.notices_of_unfilled(typed)
    slots = {"command_line": typed}
    if user_file().exists():
        slots["user_file"] = _read(user_file())

    task = None
    if typed.choices.get("task"):
        task = groups.load("task", typed.choices["task"], cwd)
        slots["task"] = task.layer
    if invocation.config_file or not (task and _is_bundled_example(task)):
        slots |= _project_slots(invocation)

    slots |= _plugin_and_profile_slots(slots, task, cwd)
    for group in SECTION_GROUPS:
        if typed.choices.get(group):
            slots[group] = groups.load(group, typed.choices[group], cwd).layer
    return _with_section_choices(slots, cwd)


def for_stored_study(stored: dict[str, Any], overrides: list[str], cwd: Path) -> Slots:
    """Return the layers of a stored study and of what was typed on top, by slot."""
    typed = command_line(overrides)
    slots = {"stored_study": Layer.of(stored, STORED_STUDY), "command_line": typed}
    for group, name in typed.choices.items():
        if group not in SECTION_GROUPS:
            raise UsageError(
                f"{group}={name} can't be applied to a stored study. Set single keys instead."
            )
        slots[group] = groups.load(group, name, cwd).layer
    return _with_section_choices(slots, cwd)


def _read(path: Path) -> Layer:
    layer = Layer.of(read_yaml(path), str(path), path)
    layer.notices += interpolation.notices_of_unfilled(layer)
    return layer


def _is_bundled_example(task: Option) -> bool:
    return bool(task.layer.merged_values().get(EXAMPLE))


def _project_slots(invocation: Invocation) -> Slots:
    path = project_files.project_file(invocation)
    if not path:
        return {}
    project = _read(path)
    if not invocation.config_file:
        for name in project_files.PROJECT_FILES:
            if name != path.name and (invocation.cwd / name).exists():
                project.notices.append(f"{name} is not read, because {path.name} comes first.")

    contract_path = project_files.contract_file(invocation.cwd, path)
    if not contract_path.exists():
        return {"project_file": project}
    contract = _read(contract_path)
    replaced = []
    for key, value in contract.values.items():
        if key in project.values and project.values[key] != value:
            replaced.append(keys.dotted(key))
    if replaced:
        contract.notices.append(f"{contract_path} replaces {', '.join(replaced)} of {path.name}.")
    return {"project_file": project, "contract": contract}


def _plugin_and_profile_slots(slots: Slots, task: Option | None, cwd: Path) -> Slots:
    """Return the plugin and the profiles that the other slots choose.

    What the command line or its task chooses beats the project file, and so do the profiles of
    such a plugin. The rest goes into the slots that end in `_from_file`, below the project file.
    """
    selected = {}
    plugin = None
    name, chooser = _strongest_choice("plugin", slots)
    if name not in _NO_OPTION:
        plugin = groups.load("plugin", name, cwd)
        slot = "plugin" if chooser in _TYPED_CHOOSERS else "plugin_from_file"
        selected[slot] = plugin.layer

    for group in ("plugin_profile", "profile"):
        name, chooser = _strongest_choice(group, slots)
        if name in _NO_OPTION:
            continue
        is_of_plugin = plugin is not None and name in plugin.profiles
        is_plugin_replaced = "plugin" in slots["command_line"].choices and chooser != "command_line"
        if group == "plugin_profile" and is_plugin_replaced and not is_of_plugin:
            continue  # it belongs to the plugin that the command line replaced
        beats_project = chooser in _TYPED_CHOOSERS or (is_of_plugin and "plugin" in selected)
        slot = group if beats_project else f"{group}_from_file"
        selected[slot] = _load_profile(group, name, plugin, cwd)
        if task and name in task.profiles:
            selected[f"task_by_{group}"] = task.profiles[name]
    return selected


def _strongest_choice(group: str, slots: Slots) -> tuple[str, str | None]:
    """Return the name of the group's option, and the slot that chose it."""
    for slot in _CHOOSERS:
        if slot not in slots:
            continue
        for layer in reversed(slots[slot].with_bases()):
            if group in layer.choices:
                return layer.choices[group], slot
    return "none", None


def _load_profile(group: str, name: str, plugin: Option | None, cwd: Path) -> Layer:
    plugin_profiles = plugin.profiles if plugin else {}
    if name in plugin_profiles:
        return plugin_profiles[name]
    if group == "profile":
        return groups.load(group, name, cwd, other_names=tuple(plugin_profiles)).layer
    if not plugin:
        raise UsageError(f"plugin_profile {name} needs a plugin. Name one with `plugin`.")
    advice = did_you_mean(name, plugin_profiles)
    raise UsageError(f"{plugin.layer.source} has no profile {name}. {advice}")


def _with_section_choices(slots: Slots, cwd: Path) -> Slots:
    """Return the slots with the options that files choose for groups such as `gate` and `llm`."""
    typed = slots["command_line"]
    choices = _SectionChoices(cwd, set(typed.choices))
    settled = {"command_line": typed}
    for slot in reversed(merging.slot_names()):
        if slot in slots and slot not in settled:
            settled[slot] = choices.settle(slots[slot])
    return settled


class _SectionChoices:
    """Decides which chosen options count. It must be given the strongest layer first.

    An option stands just below the file that chooses it, so that the file can adjust it and weaker
    files can't undo it. A choice in a defaults list replaces weaker choices and is replaced by
    stronger ones, as in Hydra. Choices written as `gate: margin` are merged with each other.
    """

    def __init__(self, cwd: Path, typed_groups: set[str]) -> None:
        self._cwd = cwd
        self._chosen = typed_groups
        self._chosen_in_defaults: set[str] = set()

    def settle(self, layer: Layer) -> Layer:
        """Return the layer with a defaults list of the options that count, and of its bases."""
        defaults = []
        for group in reversed(SECTION_GROUPS):
            name = layer.choices.get(group)
            if name and group not in self._chosen_in_defaults:
                self._chosen.add(group)
                defaults.append(Default(groups.load(group, name, self._cwd).layer, group))
        for default in reversed(layer.defaults):
            if default.group in self._chosen:
                continue
            if default.group:
                self._chosen.add(default.group)
                self._chosen_in_defaults.add(default.group)
            defaults.append(default)

        settled = [replace(default, layer=self.settle(default.layer)) for default in defaults]
        return replace(layer, defaults=list(reversed(settled)))
