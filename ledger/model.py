"""What the pydantic models of DWP's formats have in common."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from ledger.errors import LedgerError

MAX_COMMAND_CHARS = 500


def schema_url(name: str, version: int) -> str:
    return f"https://deepworkplan.com/schema/{name}/v{version}.json"


def repeated(values: Iterable[str]) -> list[str]:
    return [value for value, count in Counter(values).items() if count > 1]


def _distinct(values: list[str]) -> list[str]:
    if twice := repeated(values):
        raise ValueError(f"{twice[0]!r} is listed twice")
    return values


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def moment(text: str) -> datetime:
    return datetime.fromisoformat(text.upper())


def _real_time(text: str) -> str:
    moment(text)
    return text


Item = TypeVar("Item")
Distinct = Annotated[list[Item], AfterValidator(_distinct)]
# No pydantic string constraint: those reject the lone surrogates of undecodable file names.
Text = Annotated[str, AfterValidator(_not_blank)]
Time = Annotated[
    str,
    Field(pattern=r"^\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)$"),
    AfterValidator(_real_time),
]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
PlanName = Annotated[str, Field(pattern=r"^PLAN_([0-9]{3,}_)?[a-z0-9]+(_[a-z0-9]+){1,4}$")]
TaskId = Annotated[str, Field(pattern=r"^T-[a-z0-9]+(-[a-z0-9]+)*$")]
CriterionId = Annotated[str, Field(pattern=r"^AC-[a-z0-9]+(-[a-z0-9]+)*$")]
LimitId = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
AddonKey = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,63}$")]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0)]
Position = Annotated[int, Field(ge=1)]
Trust = Literal["observed", "imported", "asserted"]
Mechanism = Literal["plan_authorship", "pre_authorization"]
Transport = Literal["headless", "interactive"]
Grant = Literal[
    "gate_command_exec",
    "fs_write_plan_scope",
    "fs_write_repo_scope",
    "git_operations",
    "network_access",
    "host_adapter_metering",
    "agent_delegation",
    "context_export",
    "model_routing",
]


class Closed(BaseModel):
    """An object with no unknown keys, no coercion, and null only where the format allows it."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)
    nullable: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _no_nulls(cls, data: Any) -> Any:
        if isinstance(data, dict) and None in data.values():
            for key, value in data.items():
                if value is None and key not in cls.nullable:
                    raise ValueError(f"{key} must not be null")
        return data

    @classmethod
    def checked(cls, data: object, what: str) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise LedgerError(f"{what} is invalid: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    first = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(str(part)[:80] for part in first["loc"])
    message = first["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
