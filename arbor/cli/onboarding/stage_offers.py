"""Finds the stages of a project's DVC pipeline that report metrics, for `arbor init` to offer."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from arbor.config import DvcStage
from arbor.lab.repo import params, scaffold
from arbor.lab.repo.git import Git
from arbor.lab.repo.pipeline import metrics_by_stage
from arbor.text import one_line

_MOST_METRICS_SHOWN = 12


@dataclass(frozen=True)
class Offer:
    """One metrics file of a stage. Paths are from the project's folder."""

    stage: str
    file: str
    is_only_file: bool
    metrics: list[str]  # the names of the numbers that the user's last run left in it

    @property
    def answer(self) -> str:
        """Return what a user types to choose it."""
        return f"dvc:{self.stage}" if self.is_only_file else f"dvc:{self.stage} {self.file}"

    def __str__(self) -> str:
        if not self.metrics:
            return one_line(f"{self.answer} writes {self.file}, which isn't there yet", 300)
        shown = self.metrics[:_MOST_METRICS_SHOWN]
        if len(self.metrics) > len(shown):
            shown.append(f"and {len(self.metrics) - len(shown)} more")
        return one_line(f"{self.answer} reports {', '.join(shown)}", 600)


def find_offers(project: Path) -> list[Offer]:
    """Return each metrics file of the committed pipeline. Raise `UsageError` if it is broken."""
    exit_code, listing, _ = Git(project).attempt("ls-files", "--", "dvc.yaml", "*/dvc.yaml")
    if exit_code or not listing.strip():
        return []
    top = Path(Git(project)("rev-parse", "--show-toplevel"))
    folder = f"/{project.resolve().relative_to(top.resolve()).as_posix()}"
    offers = []
    for stage, files in metrics_by_stage(top, project.resolve()).items():
        for file in files:
            if stage != scaffold.DEV_STAGE:
                name = posixpath.relpath(f"/{file}", folder)
                offers.append(Offer(stage, name, len(files) == 1, _metrics_in(top / file)))
    return offers


def metrics_of(chosen: object, offers: list[Offer]) -> list[str]:
    """Return the metrics that a split's setting is known to report."""
    if not isinstance(chosen, DvcStage):
        return []
    for offer in offers:
        if offer.stage == chosen.stage and (offer.is_only_file or offer.file == chosen.metrics):
            return offer.metrics
    return []


def _metrics_in(file: Path) -> list[str]:
    if not file.is_file():
        return []
    names = []
    for name, value in params.values(file.name, file.read_bytes()).items():
        with suppress(ValueError):
            float(value)
            names.append(name)
    return [name for name in names if name and name != "step"]  # DVCLive counts its steps there
