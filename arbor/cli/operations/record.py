"""`arbor record`: enters measurements that a person took."""

from contextlib import closing
from pathlib import Path

from arbor.cli.finding import find_study
from arbor.study.steps import manual
from arbor.text import plain
from arbor.tree import Busy, Ledger, inbox
from arbor.views.data.next_steps import resume_command


def record_values(cwd: Path, run: str | None, values: list[float]) -> None:
    """Write the values to the journal, or send them to the process that holds it."""
    session = find_study(cwd, run)
    try:
        with closing(Ledger(session)) as ledger:
            manual.enter(ledger, values)
    except Busy:
        manual.check(session.load(), values)
        inbox.send(session, inbox.Command(verb="record", values=values))
        print("Sent to the running study.")
        return

    tree = ledger.tree
    if tree.awaited:
        print(plain(manual.request(tree, tree.awaited)))
    else:
        print(plain(f"All in. Go on: {resume_command(tree)}"))
