"""Defines what every section of the config has in common."""

from enum import Enum
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


def as_list(value: Any) -> Any:
    """Wrap a lone string or integer in a list."""
    return [value] if type(value) in (str, int) else value


def without_nulls(data: dict[str, Any]) -> dict[str, Any]:
    """Return the entries whose value is not None."""
    return {key: value for key, value in data.items() if value is not None}


Strings = Annotated[list[str], BeforeValidator(as_list)]
Scalar = bool | int | float | str | None


class OnResume(Enum):
    """Who may change a setting when a study resumes. An unmarked key has its section's mark."""

    # Scores from before and after could not be compared, or held-out data would leak.
    FIXED = "no"
    FREE = "by the user"
    BUDGET = "by the user, and an agent may raise it"


T = TypeVar("T")
Fixed = Annotated[T, OnResume.FIXED]
Free = Annotated[T, OnResume.FREE]
Raisable = Annotated[T, OnResume.BUDGET]


class Section(BaseModel):
    """A frozen group of settings, which refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any) -> Any:
        """Leave the default to a key with nothing after it, which YAML reads as null."""
        if not isinstance(data, dict):
            return data
        kept = dict(data)
        for name in cls.model_fields:
            if name in kept and kept[name] is None:
                del kept[name]
        return kept
