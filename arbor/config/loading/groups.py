"""The options of the config groups: tasks, profiles, plugins and the rest, built in or the user's own."""

import difflib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arbor.bundled import CONF
from arbor.config import keys
from arbor.config.loading.files import read_yaml, user_file
from arbor.config.loading.layer import SECTION_GROUPS, Layer
from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

_PLUGIN_SCHEMA = "1"


@dataclass(frozen=True)
class Option:
    layer: Layer
    profiles: dict[str, Layer]  # a plugin's own profiles, or how a task scales with each profile
    description: str = ""


def options(group: str, cwd: Path) -> dict[str, Path]:
    """Each option's file, by name. The user's replace the built-in ones."""
    folders = [CONF / group, user_file().parent / "conf" / group, cwd / "conf" / group]
    if group == "plugin":
        folders.append(cwd / "plugins")
    files = [
        file
        for folder in folders
        for file in sorted(folder.glob("*.y*ml"))
        if not file.name.startswith(".")
    ]
    return dict(sorted({file.stem: file for file in files}.items()))


def is_built_in(file: Path) -> bool:
    return file.is_relative_to(CONF)


def load(group: str, name: str, cwd: Path, also: tuple[str, ...] = ()) -> Option:
    """`also` has names that the caller would have taken, for the suggestion."""
    files = options(group, cwd)
    if name not in files:
        raise UsageError(
            f"There is no {group} {one_line(name, 40)}. {did_you_mean(name, [*also, *files])}"
        )
    file = files[name]
    data = read_yaml(file)
    if group == "plugin":
        option = _plugin(data, file, cwd)
    elif group == "task":
        profiles = _profiles(data, "by_profile", file)
        option = Option(
            Layer.of(data if "task" in data else {"task": data}, str(file), file), profiles
        )
    else:
        in_section = group in SECTION_GROUPS and group not in data
        option = Option(Layer.of({group: data} if in_section else data, str(file), file), {})
    if not is_built_in(file) and (CONF / group / f"{name}.yaml").exists():
        option.layer.notices.append(f"{file} replaces the built-in {group} {name}.")
    return option


def _section(data: dict[str, Any], name: str, file: Path) -> dict[str, Any]:
    section = data.pop(name, None) or {}
    if not isinstance(section, dict):
        raise UsageError(f"{file}: {name}: should hold `key: value` lines.")
    return section


def _profiles(data: dict[str, Any], key: str, file: Path) -> dict[str, Layer]:
    profiles = _section(data, key, file)
    return {
        name: Layer.of(_section(profiles, name, file), f"{file}, {key}.{name}", file)
        for name in list(profiles)
    }


def _plugin(data: dict[str, Any], file: Path, cwd: Path) -> Option:
    name, description = data.pop("name", None), data.pop("description", None)
    if (
        str(data.pop("schema_version", None) or _PLUGIN_SCHEMA).strip().removesuffix(".0")
        != _PLUGIN_SCHEMA
    ):
        raise UsageError(f"{file}: schema_version: Arbor reads version {_PLUGIN_SCHEMA} only.")
    own_keys = ("name", "description", "schema_version", "profiles", "config_overrides")
    for key in data:
        if key not in own_keys and key != "profile" and _is_near(key, own_keys):
            raise UsageError(f"{file}: unknown key {one_line(key)}. {did_you_mean(key, own_keys)}")
    profiles, overrides = (
        _profiles(data, "profiles", file),
        _section(data, "config_overrides", file),
    )
    layer = Layer.of(data, str(file), file)
    layer.add(keys.leaves(overrides))
    if name and str(name).strip() != file.stem:
        layer.notices.append(
            f"{file}: a plugin goes by the name of its file, so this one is {file.stem}."
        )
    for hook, script in layer.values.items():
        if hook[0] == "hooks" and isinstance(script, str):
            layer.values[hook] = _find_script(script, file, cwd)
    return Option(layer, profiles, str(description or ""))


def _is_near(key: str, names: tuple[str, ...]) -> bool:
    return bool(difflib.get_close_matches(key.lower(), names, n=1, cutoff=0.8))


def _find_script(script: str, plugin: Path, cwd: Path) -> str:
    """A hook's path starts at the repository or, if nothing is there, at the plugin."""
    beside = plugin.parent / script
    if (cwd / script).exists() or not beside.exists():
        return script
    return str(beside.relative_to(cwd) if beside.is_relative_to(cwd) else beside)
