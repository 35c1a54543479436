"""The JSON Schema of `swarm.toml`, made from the settings model.

It accepts whatever the model accepts. Rules that involve several keys are left to `validation`.
"""

from collections.abc import Callable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from ledger.encoding import Json
from orchestrator.settings.descriptions import MEANINGS
from orchestrator.settings.model import Settings
from orchestrator.settings.values import DURATION, LONGEST_GATE, SHARE, TASK_NAME, Form

_TEXT = {"type": "string"}
_WORDS = {**_TEXT, "pattern": r"\S"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum"}


def _either(*shapes: Json) -> Json:
    return {"anyOf": list(shapes)}


def _matching(pattern: str) -> Json:
    return {**_TEXT, "pattern": f"^(?:{pattern})$"}


# How each validator of the model changes the schema of its value. Every validator needs an entry.
_VALIDATORS: dict[str, Callable[[Json], Json]] = {
    "_text": lambda shape: {**shape, "pattern": r"\S"},
    "gate": lambda shape: {**shape, "maxLength": LONGEST_GATE},
    "inside_repository": lambda shape: {**shape, "not": _matching("[/~].*")},
    "profile": lambda _: _matching("@?[A-Za-z0-9_-][A-Za-z0-9._-]{0,31}"),
    "_task_id": lambda _: _matching(f"(T-)?{TASK_NAME}"),
    "_seconds": lambda shape: _either(shape, _matching(rf"\s*{DURATION}\s*")),
    "_listed": lambda shape: _either(shape, shape["items"]),
    "listed_table": lambda shape: _either(shape, shape["items"]),
    "words": lambda shape: _either(shape, _TEXT),
    "test_command": lambda _: _either({**_TEXT, "pattern": r"\S"}, {"const": False}),
    "review_table": lambda shape: _either(shape, {**_TEXT, "pattern": r"\S"}, {"type": "boolean"}),
    "price_table": lambda shape: _either(shape, {"type": "number", "minimum": 0}),
    "models": lambda _: _either(_WORDS, {"type": "object", "additionalProperties": _WORDS}),
    "sandbox_table": lambda shape: _either(shape, {"type": "boolean"}),
    "tolerance": lambda _: _either({"type": "number", "minimum": 0}, _matching(SHARE)),
    "which_gates": lambda _: _either({"type": "boolean"}, _TEXT, {"type": "array", "items": _TEXT}),
}


class _Generator(GenerateJsonSchema):
    def _validated(self, schema: Any) -> Json:
        function = schema["function"]["function"]
        if isinstance(form := getattr(function, "__self__", None), Form):
            return _matching(form.pattern)
        inner = self.generate_inner(schema["schema"]) if "schema" in schema else {}
        # pydantic checks a bound that follows a validator with a function of its own.
        if getattr(function, "__module__", None) != Form.__module__:
            return inner
        return _VALIDATORS[function.__name__](inner)

    function_before_schema = function_after_schema = function_plain_schema = _validated

    def nullable_schema(self, schema: core_schema.NullableSchema) -> Json:
        """TOML has no null."""
        return self.generate_inner(schema["schema"])

    def dict_schema(self, schema: core_schema.DictSchema) -> Json:
        keys, values = map(self.generate_inner, (schema["keys_schema"], schema["values_schema"]))
        return {"type": "object", "propertyNames": keys, "additionalProperties": values}


def settings_schema() -> Json:
    schema = Settings.model_json_schema(schema_generator=_Generator)
    for name, table in {"Settings": schema, **schema["$defs"]}.items():
        for key, shape in table["properties"].items():
            shape.pop("title", None)
            if "default" in shape and not isinstance(shape["default"], int | float | str):
                del shape["default"]
            for short in _BOUNDS.keys() & shape.keys():
                shape[_BOUNDS[short]] = shape.pop(short)
            shape["description"] = MEANINGS[name][key]
            # Sorted, so that the published file does not depend on pydantic's order.
            table["properties"][key] = dict(sorted(shape.items()))
    return {"$schema": _Generator.schema_dialect, **schema, "title": "swarm.toml"}
