"""A node's curves and pictures, as the page draws them."""

import json
import math
from typing import Any

from arbor.curves import Chart, Curve, Plots, charts, plots_of_run, remarks
from arbor.curves.reader import MAX_POINTS
from arbor.curves.thinning import thin
from arbor.tree import Node, Session
from arbor.views.data.files import picture_url
from arbor.views.outgoing import Outgoing

Fields = dict[str, Any]

_DETAILS = (MAX_POINTS, 150, 40)  # points of a curve, tried in turn until the charts fit
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}  # as JavaScript reads them
_NO_ROOM = "For lack of room, this copy leaves out {}. `arbor web` shows everything."


def node_plots(session: Session, node: Node, baseline: Node, limit: float = math.inf) -> Fields:
    """Return a node's charts, pictures and notes, in about `limit` characters of JSON."""
    plots = _plots_of(session, node)
    others = Plots() if node is baseline or not plots.curves else _plots_of(session, baseline)
    arranged = charts(plots.curves, others.curves)
    for most_points in _DETAILS:
        drawn = [_chart_fields(chart, most_points) for chart in arranged]
        if len(json.dumps(drawn)) <= limit:
            break

    pictures = [{"name": picture.source, "url": picture.url} for picture in plots.pictures]
    scorers = picture_url(session, node)
    if scorers and all(picture["url"] != scorers for picture in pictures):
        pictures.insert(0, {"name": "What the scorer drew", "url": scorers})

    fields: Fields = {"charts": [], "pictures": [], "notes": [str(note) for note in plots.notes]}
    room = limit
    for kind, items in [("charts", drawn), ("pictures", pictures)]:
        for item in items:
            size = len(json.dumps(item))
            if size <= room:
                fields[kind].append(item)
                room -= size
        if left_out := len(items) - len(fields[kind]):
            fields["notes"].append(_NO_ROOM.format(f"{left_out} of its {kind}"))
    return fields


def _plots_of(session: Session, node: Node) -> Plots:
    if isinstance(session, Outgoing):
        return plots_of_run(session.run_files, node.last_dev_run, "others", session.held_out.is_in)
    return plots_of_run(session.run_files, node.last_dev_run, "user")


def _chart_fields(chart: Chart, most_points: int) -> Fields:
    lines = []
    for curve, baseline in chart.lines:
        line = _line_fields(curve, most_points)
        line["name"] = curve.name
        line["baseline"] = _line_fields(baseline, most_points) if baseline else None
        lines.append(line)
    return {
        "title": chart.title,
        "axis": chart.axis,
        "logarithmic": chart.is_logarithmic,
        "sources": list(dict.fromkeys(curve.source for curve, _ in chart.lines)),
        "lines": lines,
    }


def _line_fields(curve: Curve, most_points: int) -> Fields:
    if most_points < MAX_POINTS:
        curve = curve.model_copy(update={"points": thin(curve.points, most_points)})
    points = [[x, _json_number(value)] for x, value in curve.points]
    return {"points": points, "remarks": remarks(curve)}


def _json_number(value: float) -> float | str:
    rounded = float(f"{value:.7g}")
    return _NOT_FINITE.get(str(rounded), rounded)
