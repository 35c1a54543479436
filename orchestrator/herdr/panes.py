"""Opens Herdr panes, starts a program in one, and finds a pane again later."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.herdr import resuming
from orchestrator.herdr.client import Herdr, HerdrError, Unreachable
from orchestrator.herdr.screens import ScreenState, look
from orchestrator.herdr.typist import Typist
from orchestrator.model import Json
from orchestrator.model.attempts import Pane
from orchestrator.model.wire import for_any_pane, pane_of
from orchestrator.system.clock import AwakeClock
from orchestrator.system.files import write_json
from orchestrator.system.processes import own_command

_TYPING_PAUSE = 0.2


def open_pane(herdr: Herdr, near: str, cwd: Path, label: str, ticket: Path) -> Pane:
    """Open a tab in the background that waits until `run_in` writes a command to the file `ticket`.

    It holds no shell, so no rc file runs and nothing has to be typed.
    """
    ticket = ticket.absolute()
    ticket.parent.mkdir(parents=True, exist_ok=True)
    ticket.unlink(missing_ok=True)  # An old ticket may name the id that the new pane gets.
    root = {
        "type": "pane",
        "label": label,
        # A restarted Herdr brings a shell or a resumed agent back here, so not in the worktree.
        "cwd": "/",
        "command": own_command("orchestrator.herdr.enter", str(ticket), str(cwd.absolute())),
        # The server's values may belong to another Python. An empty one counts as unset.
        "env": {name: os.environ.get(name, "") for name in ("PYTHONHOME", "PYTHONPATH")},
    }
    workspace = _workspace(herdr, near, label)
    answer = herdr.call(
        "layout.apply", workspace_id=workspace, tab_label=label, root=root, focus=False
    )
    pane_id = answer["layout"]["root"]["pane_id"]
    pane = Pane(pane_id, herdr.call("pane.get", pane_id=pane_id)["pane"]["terminal_id"])
    if not herdr.supports_custom_agents():
        resuming.silence_hooks(herdr, pane.id)
    return pane


def run_in(
    herdr: Herdr, pane: Pane, argv: Sequence[str], env: Mapping[str, str], ticket: Path
) -> None:
    """Have a pane from `open_pane` run `argv` with `env` and its own terminal's variables.

    Returns before the program starts. Neither `argv` nor `env` passes through Herdr.
    """
    with suppress(Unreachable):  # Writing the ticket file does not need the server.
        if locate(herdr, pane) is None:
            raise HerdrError("pane_not_found", f"pane {pane.id} is gone")
    write_json(ticket, {"pane": pane.id, "argv": list(argv), "env": for_any_pane(env)})


def locate(herdr: Herdr, pane: Pane) -> str | None:
    """Return the pane's current id, or None if the server says that it is gone."""
    try:
        ids = {each["terminal_id"]: each["pane_id"] for each in herdr.call("pane.list")["panes"]}
    except Unreachable:
        raise
    except (HerdrError, KeyError, TypeError) as error:
        raise Unreachable(f"no usable list of panes: {error}") from error
    return str(ids[pane.terminal]) if pane.terminal in ids else None


def own_pane(herdr: Herdr, env: Mapping[str, str]) -> Pane:
    """Return the pane that `env` names. Call it early, since a restarted Herdr reuses ids."""
    found = herdr.call("pane.get", pane_id=env["HERDR_PANE_ID"])["pane"]
    return Pane(found["pane_id"], found["terminal_id"])


def close_pane(herdr: Herdr, pane: Pane) -> None:
    """Close the pane, if it is still there. Herdr ends whatever runs in it."""
    if pane_id := locate(herdr, pane):
        call_unless_gone(herdr, "pane.close", pane_id)


def _workspace(herdr: Herdr, near: str, label: str) -> str:
    if found := call_unless_gone(herdr, "pane.get", near):
        return str(found["pane"]["workspace_id"])
    if workspaces := herdr.call("workspace.list")["workspaces"]:
        return str(max(workspaces, key=lambda each: each["focused"])["workspace_id"])
    made = herdr.call("workspace.create", cwd=str(Path.home()), label=label, focus=False)
    return str(made["workspace"]["workspace_id"])


def call_unless_gone(herdr: Herdr, method: str, pane_id: str) -> Json | None:
    try:
        return herdr.call(method, pane_id=pane_id)
    except HerdrError as error:
        if error.code == "pane_not_found":
            return None
        raise


def state_of(herdr: Herdr, address: str) -> ScreenState:
    """Return the state of an agent. One on another machine is unknown, and not gone."""
    with suppress(HerdrError):
        if (pane := pane_of(address)) is not None:
            kind = _agent_in(herdr, pane)
            return look(herdr, pane, kind).state if kind else ScreenState.GONE
    return ScreenState.UNKNOWN


def may_hold_another_agent(herdr: Herdr, address: str) -> bool:
    """Return False if the pane is gone, or has no agent but a lead or deputy of swarmlead."""
    if (pane := pane_of(address)) is None:
        return True
    try:
        found = call_unless_gone(herdr, "pane.get", pane)
    except Unreachable as error:
        # No server listens, and its panes have ended with it.
        if isinstance(error.__cause__, FileNotFoundError | ConnectionRefusedError):
            return False
        raise
    if found is None or not (agent := found["pane"].get("agent")):
        return False
    return not str(found["pane"].get("display_agent") or agent).startswith("swarmlead")


def deliver(
    herdr: Herdr, address: str, message: str, patience: float, check: Callable[[], None]
) -> str | None:
    """Type `message` into a pane, or return why that failed. `check` raises to give up."""
    if (pane := pane_of(address)) is None:
        return "it is on another machine"
    clock, typist, trouble = AwakeClock(1), None, "Herdr does not answer"
    while clock.now() < patience:
        check()
        try:
            kind = _agent_in(herdr, pane)
        except HerdrError:
            time.sleep(1)
            continue
        # A shell would run the text as commands.
        if kind is None:
            return "its agent is gone"
        if typist is None:
            typist = Typist(herdr, kind)
            typist.queue("to it", message)
        typist.advance(pane, clock.now())
        if not typist.pending:
            return None
        trouble = typist.trouble or "its pane takes no input now"
        time.sleep(_TYPING_PAUSE)
    return trouble


def _agent_in(herdr: Herdr, pane: str) -> str | None:
    found = call_unless_gone(herdr, "pane.get", pane)
    return None if found is None else found["pane"].get("agent") or None
