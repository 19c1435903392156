"""Where the literature scout looks, and for how long."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from arbor.config.schema.section import Seconds, Section

Backend = Literal["arxiv", "brave", "searxng"]
Address = Annotated[str, Field(pattern=r"^https?://\S+$")]


class ScoutSettings(Section):
    enabled: bool = False
    backends: Annotated[
        list[Backend], BeforeValidator(lambda names: [names] if isinstance(names, str) else names), Field(min_length=1)
    ] = ["arxiv"]
    max_sources: int = Field(5, ge=1, le=20)  # for one node; Brave gives no more than 20
    timeout: Seconds = 60  # for one node, the wait for arXiv's rate limit included
    arxiv_url: Address = "https://export.arxiv.org/api/query"
    brave_url: Address = "https://api.search.brave.com/res/v1/web/search"
    searxng_url: Address | None = None

    @model_validator(mode="after")
    def _searxng_has_an_address(self) -> Self:
        if "searxng" in self.backends and not self.searxng_url:
            raise ValueError("the searxng back end needs scout.searxng_url, as in http://localhost:8080/search")
        return self
