"""All that Arbor does to open what an earlier release stored. Stored files are never rewritten.

Beside the fields that have been added since, journal format 1 differs from format 2 in these ways:
- Its events were written unchecked.
- Its config has no `gate.carry`.
- Its runs name their files by no digest.

Formats 1 and 2 differ from format 3 in these ways:
- Trunk was not run again before a noisy merge.
- Only the files that the task named were hidden.
"""

from typing import Any

from arbor.config import Config, OnResume, Settings, keys
from arbor.tree.events import Started
from arbor.tree.records import Measurement

# Newer keys that may change on resume, and whose default would stop a study that ran without them.
_NEWER_LIMITS = [("budget", "default_cost")]


def was_written_unchecked(started: Started) -> bool:
    """Return whether a journal opens wherever its events apply, whatever their order."""
    return started.format == 1


def has_hidden_nothing(started: Started, config: Config) -> bool:
    """Return whether a study named no held-out file, in a release that didn't look for any."""
    task = config.task
    return started.format <= 2 and not (task.hidden or task.labels or task.answers)


def has_no_digests(run: Measurement) -> bool:
    """Return whether a lost file of this run can't be told from one that there never was."""
    return run.files is None


def config(stored: dict[str, Any]) -> dict[str, Any]:
    """Add each key whose default today is not what the study ran with."""
    gate = {"carry": False} | stored["gate"]
    budget = {"default_cost": "unlimited"} | stored["budget"]
    return stored | {"gate": gate, "budget": budget}


def event(stored: dict[str, Any]) -> dict[str, Any]:
    """Give a verdict the flags that only its words used to hold."""
    match stored:
        case {"verdict": {"reason": str(reason), "merge": merge, **verdict}}:
            is_noisy_merge = stored["type"] == "judged" and "where noise could explain" in reason
            flags = {
                "is_within_noise": "within noise" in reason,
                "is_against_old_runs": merge and is_noisy_merge,
            }
            return stored | {"verdict": flags | verdict | {"reason": reason, "merge": merge}}
    return stored


def keep_first_rules(settings: Settings, started: Started) -> Config:
    """Return today's config of a stored study, with its own value for each newer rule or limit.

    Today's defaults and bundled files may set such a key otherwise than the study ran. One that the
    user sets is left as it is, to be taken or refused like any other change.
    """
    today = settings.config
    stored_keys = {key for key, _ in keys.leaves(started.config)}
    given = {key for key, _ in keys.leaves(today.model_dump(exclude_unset=True))}
    users_keys = given - settings.presets
    then = Config.model_validate(config(started.config))
    for key in keys.all_keys():
        is_newer = not any(stored[: len(key)] == key for stored in stored_keys)
        is_kept = keys.on_resume(key) is OnResume.FIXED or key in _NEWER_LIMITS
        if is_newer and is_kept and key not in users_keys:
            today = _copy_value(then, today, key)
    return today


def _copy_value(source: Any, target: Any, key: keys.Key) -> Any:
    """Return `target` with the value that `source` has at this key."""
    name, *below = key
    value = getattr(source, name)
    if below:
        value = _copy_value(value, getattr(target, name), tuple(below))
    return target.model_copy(update={name: value})


def shipment(stored: dict[str, Any]) -> dict[str, Any]:
    """Give the claim of a `ship.json` the facts from which its `is_proven` follows."""
    claim = stored["outcome"]
    if "gaps" in claim:
        return stored
    facts: dict[str, Any] = {"gaps": []}
    verdict = {
        "merge": claim["is_proven"],
        "reason": claim["reason"],
        "interval": claim["interval"],
    }
    if claim["is_proven"] and claim["gain"] <= 0 and claim.get("others"):
        # It won in a further objective. The file doesn't say which, but lists objectives first.
        won, *others = claim["others"]
        verdict["objective"] = won["name"]
        facts["others"] = [won | {"gain": abs(won["after"] - won["before"])}, *others]
        facts["tolerance"] = -claim["gain"]
    facts["verdicts"] = [verdict]
    facts["is_exact"] = claim["is_proven"] and not claim["interval"]
    return stored | {"outcome": claim | facts}
