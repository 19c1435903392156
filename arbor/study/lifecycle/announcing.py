"""Tells the user, before the first experiment, what the study may spend."""

from arbor.measure.forecast import Forecast
from arbor.study.study import Study
from arbor.views.data.terms import as_line


def announce_terms(study: Study) -> None:
    """Note the terms that a contract shows, since a study may start without that screen."""
    config = study.config
    runs = {split: study.tree.root.runs(split) for split in ("dev", config.task.gate_split)}
    lines = [as_line(row) for row in Forecast(config, runs).rows()]
    for run in runs["dev"][:1]:
        if run.line:
            lines.append(f"The score on dev is read from: {run.line}")
    study.ledger.note("\n".join(lines))
