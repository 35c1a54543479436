"""`schema`: the JSON Schema of `swarm.toml`, for editors."""

import json

from orchestrator.settings.schema import settings_schema


def schema() -> None:
    """Print the JSON Schema of swarm.toml, for your editor."""
    print(json.dumps(settings_schema(), indent=2))
