"""Answers the page's requests: for a view, for its updates, and to carry out an action."""

import base64
import hashlib
import json
import time
from collections.abc import AsyncIterator
from functools import partial
from importlib.resources import files

import anyio
from anyio import to_thread
from markupsafe import Markup
from pydantic import ValidationError
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from ledger import LedgerError
from orchestrator.errors import BadInput, CommandError
from orchestrator.plan.records import PlanRecords
from orchestrator.text import printable
from orchestrator.views.page.rendering import POLICY, Regions
from orchestrator.web.access import Access, Guard
from orchestrator.web.actions import Action, carry_out
from orchestrator.web.views import LiveViews, View

_SCRIPT = files(__package__).joinpath("live.js").read_text(encoding="utf-8")
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; script-src 'sha256-{_SCRIPT_HASH}'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_EXPECTED = (CommandError, LedgerError, OSError)
# The journal is looked at this often. The other two are for views with lanes, and without.
_LOOK, _REDRAW_LANES, _REDRAW = 0.15, 0.5, 5.0


def application(records: PlanRecords, access: Access) -> Starlette:
    views = LiveViews(records)

    async def show(name: str, request: Request) -> Response:
        view = _view(name, request)
        if "text/event-stream" in request.headers.get("accept", ""):
            return EventSourceResponse(_updates(views, view), headers=_HEADERS)
        draw = partial(views.page, view, script=Markup(_SCRIPT), port=access.port)
        return HTMLResponse(await to_thread.run_sync(draw), headers=_HEADERS)

    async def act(request: Request) -> Response:
        try:
            action = Action.model_validate_json(await request.body())
        except ValidationError as error:
            first = error.errors()[0]
            raise BadInput(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        outcome = await to_thread.run_sync(
            carry_out, records.layout, action, abandon_on_cancel=True
        )
        return JSONResponse(outcome._asdict(), 200 if outcome.is_done else 409, _HEADERS)

    paths = {"now": "/", "review": "/review", "report": "/report", "task": "/tasks/{task}"}
    routes = [Route(path, partial(show, name)) for name, path in paths.items()]
    return Starlette(
        routes=[*routes, Route("/actions", act, methods=["POST"])],
        middleware=[Middleware(Guard, access)],
        exception_handlers=dict.fromkeys(_EXPECTED, _explain),
    )


def _view(name: str, request: Request) -> View:
    query = request.query_params
    try:
        page, lane = (max(int(query.get(key, 0)), 0) for key in ("page", "lane"))
    except ValueError:
        raise BadInput("`page` and `lane` must be numbers") from None
    return View(name, query["token"], request.path_params.get("task", ""), page or 1, lane)


async def _updates(views: LiveViews, view: View) -> AsyncIterator[dict[str, str]]:
    """Yield the regions that differ from those that were sent last."""
    sent: Regions = {}
    drawn_for, due = None, 0.0
    while True:
        began = time.monotonic()
        try:
            if (stamp := await to_thread.run_sync(views.stamp)) != drawn_for or began >= due:
                regions = await to_thread.run_sync(views.regions, view)
                if news := {name: html for name, html in regions.items() if sent.get(name) != html}:
                    yield {"data": json.dumps(news)}
                sent, drawn_for = regions, stamp
                due = began + (_REDRAW_LANES if view.shows_lanes else _REDRAW)
        except _EXPECTED as error:
            sent = {}
            yield {"event": "problem", "data": json.dumps(printable(str(error)))}
        # A view that is slow to draw still leaves the lead its share of the machine.
        await anyio.sleep(max(_LOOK, time.monotonic() - began))


def _explain(request: Request, error: Exception) -> Response:
    status = 400 if isinstance(error, BadInput) else 503
    return PlainTextResponse(f"{printable(str(error))}\n", status, _HEADERS)
