"""What `preloaded` loads once for all of its forks."""

import gc

import anyio
from pydantic import BaseModel

import tests.support.herdr_standin  # noqa: F401
from orchestrator.cli import app

app.with_commands()
anyio.run(anyio.to_thread.run_sync, gc.collect)
models = [BaseModel]
for model in models:
    models += model.__subclasses__()
for model in models[1:]:
    model.model_rebuild(raise_errors=False)
gc.freeze()
