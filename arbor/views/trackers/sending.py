"""The program that brings a tracker up to date with a study's journal, and exits.

It runs apart from the study, so that a client may hang, crash or print as it likes.
"""

import json
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from arbor.text import one_line
from arbor.tree import Session, digest
from arbor.views.outgoing import Outgoing
from arbor.views.trackers.protocol import Group, Tracker
from arbor.views.trackers.receipts import Receipt, Receipts
from arbor.views.trackers.runs import StudyRuns


def open_tracker(kind: str, group: Group) -> Tracker:
    if kind == "mlflow":
        from arbor.views.trackers.to_mlflow import Mlflow

        return Mlflow(group)
    from arbor.views.trackers.to_wandb import Wandb

    return Wandb(group)


def send_news(
    session: Session, runs: StudyRuns, tracker: Tracker, on_progress: Callable[[], object]
) -> None:
    """Send each run that is new or has changed. Raise the first error, once the rest are sent."""
    receipts = Receipts.load(session)
    if receipts.destination != tracker.destination:
        receipts = Receipts(
            title=tracker.title, destination=tracker.destination, command=tracker.command
        )
    errors = []
    for node in runs.ended():
        key = runs.key(node)
        labels = digest(json.dumps(runs.labels(node)).encode())
        if key in receipts.runs and receipts.runs[key].labels == labels:
            continue
        try:
            url = tracker.send(runs.run(node))
        except Exception as error:  # noqa: BLE001 - one run that is refused must not block the rest
            errors.append(error)
            continue
        receipts.runs[key] = Receipt(node=node.id, labels=labels, url=url)
        receipts.url = tracker.group_url
        receipts.save(session)
        on_progress()
    if errors:
        raise errors[0]


def main(folder: str, kind: str, patience: str) -> None:
    """Send the study in a folder. SIGALRM ends this after `patience` seconds without progress."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(patience))
    session = Session(Path(folder))
    try:
        runs = StudyRuns(Outgoing.of(session))
        tracker = open_tracker(kind, runs.group())
        send_news(session, runs, tracker, lambda: signal.alarm(int(patience)))
    except Exception as error:  # noqa: BLE001 - the study quotes this line
        sys.exit(f"arbor: {one_line(str(error) or repr(error), 2000)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
