"""All that the study's process on the host is told. It holds the keys, so it is never stored."""

import json
from dataclasses import dataclass

from pydantic import TypeAdapter

from arbor.config import Settings
from arbor.tree.memory import Origin


@dataclass(frozen=True)
class Order:
    settings: Settings  # as composed at home, with the host's paths
    run: str
    is_resume: bool
    variables: dict[str, str]
    environments: list[str]  # the project's virtual environments at home, the active one first
    origin: Origin | None = None

    def to_bytes(self) -> bytes:
        data = TypeAdapter(Order).dump_python(self, mode="json")
        if key := self.settings.config.llm.api_key:  # pydantic has blanked it
            data["settings"]["config"]["llm"]["api_key"] = key.get_secret_value()
        return json.dumps(data).encode()

    @staticmethod
    def from_bytes(content: bytes) -> "Order":
        return TypeAdapter(Order).validate_python(json.loads(content))
