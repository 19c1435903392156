"""Joins the curves of an interrupted run to those of the try that went on from its checkpoint."""

import math

from arbor.curves.reader import MAX_CURVES, MAX_POINTS
from arbor.curves.records import Curve, Note
from arbor.curves.stored import StoredPlots
from arbor.curves.thinning import thin


def join_tries(earlier: StoredPlots, later: StoredPlots) -> StoredPlots:
    """Return the later try's plots, with what was logged before it at the start of each curve."""
    curves = {curve.name: curve for curve in later.curves}
    notes = list(later.notes)
    with_answers = {*earlier.with_answers, *later.with_answers}
    with_held_out = {*earlier.with_held_out, *later.with_held_out}
    for start in earlier.curves:
        rest = curves.get(start.name)
        if rest and _has_started_over(start, rest):
            continue
        if rest and _goes_on(start, rest):
            curves[rest.name] = _joined(start, rest)
            # A log's folder may have the time in its name, so that each try has another.
            for restricted in (with_answers, with_held_out):
                if start.source in restricted:
                    restricted.add(rest.source)
        elif len(curves) < MAX_CURVES:
            name = start.name
            while name in curves:
                name += " (earlier try)"
            curves[name] = start.model_copy(update={"name": name})
        else:
            text = f"an earlier try's series are left out, past the first {MAX_CURVES}"
            notes.append(Note(source=start.source, text=text))
    return StoredPlots(
        curves=list(curves.values()),
        pictures=later.pictures,
        notes=list(dict.fromkeys(notes)),
        own_values=later.own_values,
        with_answers=sorted(with_answers),
        with_held_out=sorted(with_held_out),
    )


def _first_step(curve: Curve) -> float:
    return min((step for step, _ in curve.points), default=math.inf)


def _has_started_over(start: Curve, rest: Curve) -> bool:
    """Return whether the later try has logged the series from its beginning."""
    if start.points[:1] == rest.points[:1]:
        return True
    is_same_log = (start.source, start.axis) == (rest.source, rest.axis)
    return is_same_log and rest.axis != "row" and _first_step(rest) <= _first_step(start)


def _goes_on(start: Curve, rest: Curve) -> bool:
    """Return whether the steps show where the later part belongs. Rows count from 1 in each try."""
    has_same_steps = start.axis == rest.axis and rest.axis != "row"
    return has_same_steps and _first_step(rest) > _first_step(start)


def _joined(start: Curve, rest: Curve) -> Curve:
    """Return one curve, without the steps that came after the checkpoint and were taken again."""
    resumed_at = _first_step(rest)
    kept = [point for point in start.points if point[0] < resumed_at]
    dropped = [value for step, value in start.points if step >= resumed_at]
    # In a thinned curve, each point stands for several.
    logged = round(start.logged * len(kept) / len(start.points))
    fields = {
        "points": thin([*kept, *rest.points], MAX_POINTS),
        "logged": logged + rest.logged,
        "blank": start.blank + rest.blank,
        "unreadable": start.unreadable + rest.unreadable,
        "nan": start.nan - sum(map(math.isnan, dropped)) + rest.nan,
        "infinite": start.infinite - sum(map(math.isinf, dropped)) + rest.infinite,
    }
    return rest.model_copy(update=fields)
