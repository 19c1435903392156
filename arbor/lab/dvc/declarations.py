"""What a node may change in a `dvc.yaml`: a stage may declare more than it did, and must do the same."""

import re
from typing import Any

from arbor.lab.repo import params

_PLAIN_NAME = re.compile(
    r"(?!/)(?!.*\.\./\.\./\.\.)[\w./ -]+"
)  # no address, and nothing for DVC to fill in
_REPORTS = ("metrics", "plots", "params", "artifacts")


def has_same_stages(before: bytes | None, after: bytes | None) -> bool:
    """Whether at most the top-level lists of reports differ."""
    old, new = (params.load("dvc.yaml", content) for content in (before or b"{}", after or b"{}"))
    return (
        isinstance(old, dict)
        and isinstance(new, dict)
        and _without(old, _REPORTS) == _without(new, _REPORTS)
    )


def only_adds(before: bytes | None, after: bytes | None) -> bool:
    """Whether all that differs in its stages is further `deps` and `params`."""
    match params.load("dvc.yaml", before), params.load("dvc.yaml", after):
        case {"stages": dict(old)} as whole, {"stages": dict(new)} as changed if (
            old.keys() == new.keys()
        ):
            is_same = _without(whole, ("stages", *_REPORTS)) == _without(
                changed, ("stages", *_REPORTS)
            )
            return is_same and all(_declares_more(old[name], new[name]) for name in old)
    return False


def _declares_more(old: Any, new: Any) -> bool:
    if old == new or not (isinstance(old, dict) and isinstance(new, dict)):
        return bool(old == new)
    if _without(old, ("deps", "params", "do")) != _without(new, ("deps", "params", "do")):
        return False
    was, now = _declared(old), _declared(new)
    is_plain = all(_PLAIN_NAME.fullmatch(part) for entry in now - was for part in entry)
    return was <= now and is_plain and _declares_more(old.get("do"), new.get("do"))


def _declared(stage: dict[str, Any]) -> set[tuple[str, ...]]:
    found: set[tuple[str, ...]] = set()
    for kind in ("deps", "params"):
        for entry in listed if isinstance(listed := stage.get(kind) or [], list) else [listed]:
            for name, keys in entry.items() if isinstance(entry, dict) else [(entry, None)]:
                found |= {
                    (kind, str(name), str(key))
                    for key in (keys if isinstance(keys, list) else [keys])
                }
    return found


def _without(data: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in keys}
