"""Finds and reads the options of the config groups: tasks, profiles, plugins and the rest."""

import difflib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arbor.bundled import CONF
from arbor.config import keys
from arbor.config.loading import defaults_list
from arbor.config.loading.defaults_list import Entry
from arbor.config.loading.files import MAX_DEPTH, read_yaml, user_file
from arbor.config.loading.layer import GROUPS, SECTION_GROUPS, Default, Layer
from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

# How many entries one option may bring in, through all of its defaults lists.
MAX_DEFAULTS = 100

_PLUGIN_SCHEMA = "1"
_PLUGIN_FIELDS = ("name", "description", "schema_version", "profiles", "config_overrides")
# How alike an unknown key must be to one of those fields, from 0 to 1, to count as a misspelling.
_MISSPELLING_SIMILARITY = 0.8


@dataclass(frozen=True)
class Option:
    """One file of a group, such as conf/profile/lite.yaml."""

    layer: Layer
    # A plugin's own profiles, or how a task scales with each profile.
    profiles: dict[str, Layer] = field(default_factory=dict)
    description: str = ""


def options(group: str, cwd: Path, subfolder: str = "") -> dict[str, Path]:
    """Return each option's file, by name. The user's replace the built-in ones."""
    folders = [CONF / group, user_file().parent / "conf" / group, cwd / "conf" / group]
    if group == "plugin":
        folders.append(cwd / "plugins")
    files = {}
    for folder in folders:
        for file in sorted((folder / subfolder).glob("*.y*ml")):
            if not file.name.startswith("."):
                files[Path(subfolder, file.stem).as_posix()] = file
    return dict(sorted(files.items()))


def is_built_in(file: Path) -> bool:
    """Return whether a file ships with Arbor."""
    return file.is_relative_to(CONF)


def load(group: str, name: str, cwd: Path, other_names: tuple[str, ...] = ()) -> Option:
    """Read an option, and the files that its defaults list names.

    `other_names` are those that the caller would have taken too, for the suggestion.
    """
    files = options(group, cwd)
    if name not in files:
        advice = did_you_mean(name, [*other_names, *files])
        raise UsageError(f"There is no {group} {one_line(name, 40)}. {advice}")
    return _Reader(cwd).read(group, name, files[name])


class _Reader:
    """Follows one option's defaults lists, and refuses a circle, which Hydra would not notice."""

    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._open_files: list[Path] = []  # each one's defaults list names the next
        self._entry_count = 0

    def read(self, group: str, name: str, file: Path) -> Option:
        """Read a file of a group, with all that it builds on."""
        data = read_yaml(file)
        entries = defaults_list.pop_entries(data, group, name, file)
        option = _parse(group, data, file, self._cwd)
        for layer in [option.layer, *option.profiles.values()]:
            layer.interpolates = True
        if not is_built_in(file) and (CONF / group / f"{name}.yaml").exists():
            option.layer.notices.append(f"{file} replaces the built-in {group} {name}.")

        self._open_files.append(file)
        for entry in entries:
            self._add_entry(option, group, entry)
        self._open_files.pop()
        return option

    def _add_entry(self, option: Option, group: str, entry: Entry) -> None:
        self._check_limits()
        if entry.is_choice and entry.group not in SECTION_GROUPS:
            # A task's plugin and profile have places of their own in conf/config.yaml.
            option.layer.choices[entry.group] = entry.name or "none"
            return
        base = self._read_entry(entry)
        if base is None:
            return
        chosen_group = entry.group if entry.is_choice else None
        option.layer.defaults.append(Default(base.layer, chosen_group, entry.is_after_self))
        if entry.group == group:
            _inherit_profiles(option, base, entry.is_after_self)

    def _read_entry(self, entry: Entry) -> Option | None:
        """Read the file that an entry names. Return None for an optional one that is missing."""
        parent = self._open_files[-1]
        if entry.name is None:
            return Option(Layer(str(parent)))
        files = options(entry.group, self._cwd, subfolder=entry.name.rpartition("/")[0])
        file = files.get(entry.name)
        if file is None and entry.is_optional:
            return None
        if file is None:
            advice = did_you_mean(entry.name, files)
            problem = f"there is no {entry.group} {one_line(entry.name, 40)}. {advice}"
            raise defaults_list.refusal(parent, problem)
        if file in self._open_files:
            circle = [*self._open_files[self._open_files.index(file) :], file]
            names = " -> ".join(path.name for path in circle)
            problem = f"the lists are circular ({names}). Remove an entry, or rename your file."
            raise defaults_list.refusal(parent, problem)
        return self.read(entry.group, entry.name, file)

    def _check_limits(self) -> None:
        self._entry_count += 1
        if self._entry_count > MAX_DEFAULTS or len(self._open_files) > MAX_DEPTH:
            raise defaults_list.refusal(
                self._open_files[0],
                f"the lists pass the limit of {MAX_DEPTH} levels or {MAX_DEFAULTS} entries. "
                "Simplify them.",
            )


def _inherit_profiles(option: Option, base: Option, is_after_self: bool) -> None:
    """Give a task or plugin the profiles of its base. Two of the same name are merged."""
    for name, profile in base.profiles.items():
        heir = option.profiles.setdefault(name, Layer(option.layer.source))
        heir.defaults.append(Default(profile, is_after_self=is_after_self))


def _parse(group: str, data: dict[str, Any], file: Path, cwd: Path) -> Option:
    if group == "plugin":
        return _parse_plugin(data, file, cwd)
    if group == "profile":
        return Option(Layer.of(data, str(file), file))
    profiles = _pop_profiles(data, "by_profile", file) if group == "task" else {}
    if not _starts_at_top_level(data, group):
        data = {group: data}
    layer = Layer.of(data, str(file), file)
    if group in SECTION_GROUPS:
        # Such an option chooses others only in its defaults list, where a circle is refused.
        layer.choices.clear()
    return Option(layer, profiles)


def _starts_at_top_level(data: dict[str, Any], group: str) -> bool:
    """Return whether a file is written like a project file, and not as its group's section."""
    if group in data:
        return True
    top_level_names = {*keys.children(()), *GROUPS} - set(keys.children((group,)))
    return all(name.partition(".")[0] in top_level_names for name in data)


def _pop_section(data: dict[str, Any], name: str, file: Path) -> dict[str, Any]:
    section = data.pop(name, None) or {}
    if not isinstance(section, dict):
        raise UsageError(f"{file}: {name}: should hold `key: value` lines.")
    return section


def _pop_profiles(data: dict[str, Any], key: str, file: Path) -> dict[str, Layer]:
    section = _pop_section(data, key, file)
    profiles = {}
    for name in list(section):
        settings = _pop_section(section, name, file)
        profiles[name] = Layer.of(settings, f"{file}, {key}.{name}", file)
    return profiles


def _parse_plugin(data: dict[str, Any], file: Path, cwd: Path) -> Option:
    name = data.pop("name", None)
    description = data.pop("description", None) or ""
    version = data.pop("schema_version", None) or _PLUGIN_SCHEMA
    if str(version).strip().removesuffix(".0") != _PLUGIN_SCHEMA:
        raise UsageError(f"{file}: schema_version: Arbor reads version {_PLUGIN_SCHEMA} only.")
    _refuse_misspelled_fields(data, file)
    profiles = _pop_profiles(data, "profiles", file)
    overrides = _pop_section(data, "config_overrides", file)

    layer = Layer.of(data, str(file), file)
    layer.add(keys.leaves(overrides))
    if name and str(name).strip() != file.stem:
        layer.notices.append(
            f"{file}: a plugin goes by the name of its file, so this one is {file.stem}."
        )
    for key, script in layer.values.items():
        if key[0] == "hooks" and isinstance(script, str):
            layer.values[key] = _find_script(script, file, cwd)
    return Option(layer, profiles, str(description))


def _refuse_misspelled_fields(data: dict[str, Any], file: Path) -> None:
    for key in data:
        if key in _PLUGIN_FIELDS or key == "profile":
            continue
        if difflib.get_close_matches(key.lower(), _PLUGIN_FIELDS, cutoff=_MISSPELLING_SIMILARITY):
            advice = did_you_mean(key, _PLUGIN_FIELDS)
            raise UsageError(f"{file}: unknown key {one_line(key)}. {advice}")


def _find_script(script: str, plugin: Path, cwd: Path) -> str:
    """Return a hook's path, which starts at the repository or else at the plugin's folder."""
    beside_plugin = plugin.parent / script
    if (cwd / script).exists() or not beside_plugin.exists():
        return script
    if beside_plugin.is_relative_to(cwd):
        return str(beside_plugin.relative_to(cwd))
    return str(beside_plugin)
