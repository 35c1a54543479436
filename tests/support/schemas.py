"""Published schemas and fixtures, read from the reference folder beside the checkout."""

import json
from functools import cache
from pathlib import Path

import jsonschema
import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def shared(relative):
    if not SHARED.exists():
        pytest.skip(f"the reference folder ../shared, which holds {relative}, is absent")
    return SHARED / relative


@cache
def _validator(relative):
    return jsonschema.Draft202012Validator(json.loads(shared(f"schemas/{relative}").read_text()))


def validate(document, relative):
    """Check a document against a schema such as "dwp/journal-event-v7.schema.json"."""
    _validator(relative).validate(document)
