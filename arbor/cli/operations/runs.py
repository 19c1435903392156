"""`arbor runs`: lists a repository's studies."""

import json
import sys
from pathlib import Path

from arbor.cli.finding import bring_up_to_date
from arbor.errors import ArborError
from arbor.tree import list_sessions
from arbor.views.data import load_now
from arbor.views.data.headline import headline
from arbor.views.data.overview import overview
from arbor.views.terminal import rich_text


def list_studies(cwd: Path, as_json: bool) -> None:
    """Print each study, the latest last."""
    studies = []
    for session in list_sessions(cwd):
        try:
            bring_up_to_date(session)
            if session.has_started:  # its host may have refused it meanwhile
                studies.append((session, load_now(session)))
        except ArborError as error:
            # One damaged study must not hide the others.
            print(f"arbor: {error}", file=sys.stderr)

    if as_json:
        rows = [overview(tree, headline(tree, session)) for session, tree in studies]
        print(json.dumps(rows, indent=2))
    elif studies:
        console = rich_text.console()
        console.print(rich_text.studies(studies, console.width), soft_wrap=True)
    else:
        print(f"There is no study in {cwd}. Start one with `arbor run`, or pass --cwd.")
