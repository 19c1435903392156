"""What every section of the config has in common."""

from enum import Enum
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


def as_list(value: Any) -> Any:
    return [value] if type(value) in (str, int) else value


Strings = Annotated[list[str], BeforeValidator(as_list)]
Scalar = bool | int | float | str | None


class OnResume(Enum):
    """Whether a setting may change when a study resumes. A key without a mark of its own has its section's."""

    FIXED = "no"  # scores from before and after could not be compared, or held-out data would leak
    FREE = "by the user"
    BUDGET = "by the user, and an agent may raise it"


T = TypeVar("T")
Fixed = Annotated[T, OnResume.FIXED]
Free = Annotated[T, OnResume.FREE]
Raisable = Annotated[T, OnResume.BUDGET]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: Any) -> Any:
        """YAML reads a key with nothing after it as null."""
        if not isinstance(data, dict):
            return data
        return {
            key: value
            for key, value in data.items()
            if value is not None or key not in cls.model_fields
        }
