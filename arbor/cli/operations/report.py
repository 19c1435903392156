"""`arbor report`: writes the report of a study, or of an arbor-agent tree."""

import sys
from pathlib import Path

from arbor.cli.finding import find_study
from arbor.lab.repo import outputs
from arbor.views.report.legacy import find_old_tree, old_report
from arbor.views.report.report import copy_report, write_report


def report_study(cwd: Path, run: str | None, output: Path | None) -> None:
    """Write the study's report afresh in its folder, and print it or copy it to `output`.

    `run` may also name a tree that the `arbor-agent` package stored.
    """
    legacy_file = find_old_tree(cwd, run) if run else None
    if legacy_file:
        text = old_report(legacy_file)
        if output:
            outputs.save(None, {output: text.encode()})
    else:
        path = write_report(find_study(cwd, run))
        text = path.read_text(encoding="utf-8")
        print(f"Wrote {path}", file=sys.stderr)
        if output:
            copy_report(path, output)

    if not output:
        print(text.rstrip())
    elif not outputs.is_stream(output):
        print(f"Wrote {output}")
