"""What `preloaded` loads once for all of its forks."""

import gc
import sys
from functools import partial

import anyio
from pydantic import BaseModel

import orchestrator.cluster.joining
import orchestrator.cluster.leadership
import orchestrator.keeper.main
import orchestrator.keeper.setup
import tests.support.herdr_standin  # noqa: F401
from orchestrator.cli import app
from orchestrator.lead import roster
from orchestrator.lead.attempts import runner
from orchestrator.system.processes import start_detached
from tests.support import preloaded

# `runpy` loads it again.
del sys.modules[orchestrator.keeper.main.__name__]
roster.start_detached = runner.start_detached = partial(preloaded.start_detached, start_detached)
app.with_commands()
anyio.run(anyio.to_thread.run_sync, gc.collect)
models = [BaseModel]
for model in models:
    models += model.__subclasses__()
for model in models[1:]:
    model.model_rebuild(raise_errors=False)
gc.freeze()
gc.set_threshold(20_000)
