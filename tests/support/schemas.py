"""Published schemas and fixtures, read from the reference folder beside the checkout.

A schema that it lacks is looked for, by file name, in the folder that SWARMLEAD_TEST_SCHEMAS names.
"""

import json
import os
from functools import cache
from pathlib import Path

import jsonschema
import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
MORE_SCHEMAS = os.environ.get("SWARMLEAD_TEST_SCHEMAS")


def shared(relative):
    if not SHARED.exists():
        pytest.skip(f"the reference folder ../shared, which holds {relative}, is absent")
    return SHARED / relative


def schema(relative):
    """The path of a schema. The test is skipped if there is none."""
    places = [SHARED / "schemas" / relative]
    if MORE_SCHEMAS:
        places.append(Path(MORE_SCHEMAS, Path(relative).name))
    for place in places:
        if place.exists():
            return place
    pytest.skip(f"the schema {relative} is neither in ../shared nor in $SWARMLEAD_TEST_SCHEMAS")


@cache
def _validator(relative):
    return jsonschema.Draft202012Validator(json.loads(schema(relative).read_text()))


def validate(document, relative):
    """Check a document against a schema such as "dwp/journal-event-v7.schema.json"."""
    _validator(relative).validate(document)


def validate_record(document):
    """Check one of DWP's documents against the schema that it names."""
    name, version = document["schema"].removesuffix(".json").split("/")[-2:]
    validate(document, f"dwp/{name}-{version}.schema.json")
