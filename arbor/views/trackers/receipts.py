"""`tracker.json`: what a tracker has been sent of a study, and where it can be seen.

It only saves work. Without it all is sent again, and the tracker still gets no run twice.
"""

from pydantic import BaseModel, ValidationError

from arbor.tree import Session

_FILE = "tracker.json"


class Receipt(BaseModel):
    node: str
    labels: str  # their digest, as they were sent
    url: str


class Receipts(BaseModel):
    title: str = ""
    destination: str = ""
    command: str = ""
    url: str = ""
    runs: dict[str, Receipt] = {}  # by key, the latest last

    @classmethod
    def load(cls, session: Session) -> "Receipts":
        try:
            return cls.model_validate_json((session.path / _FILE).read_bytes())
        except (FileNotFoundError, ValidationError):
            return cls()

    def save(self, session: Session) -> None:
        file = session.path / _FILE
        draft = file.with_suffix(".draft")
        draft.write_text(self.model_dump_json(indent=2), encoding="utf-8")
        draft.replace(file)

    @property
    def links(self) -> dict[str, str]:
        """Return the URL of each node's latest run. It is empty if the tracker has no page."""
        return {receipt.node: receipt.url for receipt in self.runs.values()}
