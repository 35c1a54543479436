"""Published schemas and fixtures, read from the reference folder beside the checkout."""

import json
from functools import cache
from pathlib import Path

import jsonschema
import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"the reference file ../shared/{relative} is absent")
    return path


@cache
def _validator(relative):
    return jsonschema.Draft202012Validator(json.loads(shared(f"schemas/{relative}").read_text()))


def validate(document, relative):
    """Check a document against a schema such as "dwp/journal-event-v7.schema.json"."""
    _validator(relative).validate(document)
