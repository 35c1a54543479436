"""A fact that cannot be read back would make the whole journal unreadable."""

from typing import get_args

from pydantic import BaseModel

from orchestrator.core.facts import Fact


def parts_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield f"{annotation.__name__}.{name}", field
            yield from parts_of(field.annotation)
    for argument in get_args(annotation):
        yield from parts_of(argument)


def test_a_field_that_is_left_out_when_it_is_none_is_read_as_none():
    fields = dict(part for kind in Fact.kinds.values() for part in parts_of(kind))
    optional = {name for name, field in fields.items() if type(None) in get_args(field.annotation)}
    assert "WholeChange.digest" in optional
    assert [name for name in optional if fields[name].default is not None] == []
