"""What a node may change in a `dvc.yaml`: a stage may declare more, and must do the same."""

import re
from typing import Any

from arbor.lab.repo import params

# No address, and nothing for DVC to fill in.
_PLAIN_NAME = re.compile(r"(?!/)(?!.*\.\./\.\./\.\.)[\w./ -]+")
_REPORTS = ("metrics", "plots", "params", "artifacts")
_MAY_GROW = ("deps", "params")


def has_same_stages(before: bytes | None, after: bytes | None) -> bool:
    """Return whether at most the top-level lists of reports differ."""
    old = params.load("dvc.yaml", before or b"{}")
    new = params.load("dvc.yaml", after or b"{}")
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    return _without(old, _REPORTS) == _without(new, _REPORTS)


def only_adds(before: bytes | None, after: bytes | None) -> bool:
    """Return whether all that differs in its stages is further `deps` and `params`."""
    old = params.load("dvc.yaml", before)
    new = params.load("dvc.yaml", after)
    match old, new:
        case {"stages": dict(old_stages)}, {"stages": dict(new_stages)}:
            may_differ = ("stages", *_REPORTS)
            if _without(old, may_differ) != _without(new, may_differ):
                return False
            if old_stages.keys() != new_stages.keys():
                return False
            return all(_declares_more(old_stages[name], new_stages[name]) for name in old_stages)
    return False


def _declares_more(old: Any, new: Any) -> bool:
    """Return whether two stages are equal, but for plain names that the new one also declares."""
    if old == new:
        return True
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    may_differ = (*_MAY_GROW, "do")  # `do` holds the stage that `foreach` repeats
    if _without(old, may_differ) != _without(new, may_differ):
        return False
    before = _declared(old)
    after = _declared(new)
    is_plain = all(_PLAIN_NAME.fullmatch(part) for entry in after - before for part in entry)
    return before <= after and is_plain and _declares_more(old.get("do"), new.get("do"))


def _declared(stage: dict[str, Any]) -> set[tuple[str, str, str]]:
    """Return the kind, the name and the key of each dependency and parameter of a stage."""
    declared = set()
    for kind in _MAY_GROW:
        for entry in _as_list(stage.get(kind) or []):
            keys_by_name = entry.items() if isinstance(entry, dict) else [(entry, None)]
            for name, keys in keys_by_name:
                for key in _as_list(keys):
                    declared.add((kind, str(name), str(key)))
    return declared


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _without(data: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in keys}
