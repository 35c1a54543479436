"""The installed herdr-peers' lead record, read and changed through its commands alone.

Its files are no part of what it promises to keep stable.
"""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from handoff.secrets import redact
from ledger import process
from orchestrator.herdr.peers.leadership import MAX_LISTED, BadRecord, LeadRecord
from orchestrator.model import wire

_PROGRAM = "herdr-peers"
_NO_RECORD = 7
_MAX_OUTPUT = 256 * 1024
# No machine has this name, so no pane is notified.
_NOBODY = "--scope=swarmlead-notifies-nobody"


class PeersError(Exception):
    """herdr-peers refused, failed or gave no usable answer. The record may still have changed."""


class PeersRecord:
    """`me` is the address of the pane that this process runs in; herdr-peers checks that.

    `cwd` must lie in the plan's repository, to which a claim ties the record. herdr-peers types a
    notice of each change into every listed pane that is not blocked, over a person's draft too.
    With `quiet` it tells no one: panes on this server read the same record anyway.
    """

    def __init__(
        self,
        plan: str,
        env: wire.Env,
        *,
        cwd: Path = Path(),
        quiet: bool = False,
        timeout: float = 30,
    ) -> None:
        self._plan, self._cwd, self._quiet, self._timeout = plan, cwd, quiet, timeout
        # With the hint, Herdr would take the child for an agent.
        self._env = {name: value for name, value in env.items() if name != "HERDR_AGENT"}

    @property
    def present(self) -> bool:
        return self._program() is not None

    def show(self) -> LeadRecord | None:
        code, output = self._run("show", "--json")
        if code == _NO_RECORD:
            return None
        self._require_success("show", code, output)
        try:
            record = LeadRecord.from_json(_object_in(output))
        except BadRecord as error:
            raise PeersError(f"herdr-peers printed an unusable lead record: {error}") from None
        if record.plan != self._plan:
            raise PeersError(f"herdr-peers printed the record of {record.plan}, not {self._plan}")
        return record

    def claim(self, me: str, lanes: Iterable[str] = (), succession: Iterable[str] = ()) -> None:
        """Claim a plan that has no lead, or replace the lists of one that we lead."""
        # If `lanes` were left out, a first claim would list every pane that this one has asked.
        lists = {"lanes": lanes, "succession": succession}
        flags = (f"--{name}={','.join(self._others(me, each))}" for name, each in lists.items())
        self._change("claim", me, *flags)

    def handover(self, me: str, to: str) -> None:
        if not wire.is_address(to):
            raise PeersError(f"{to!r} is not an address such as local:w1:p2")
        try:
            self._change("handover", me, to)
        except PeersError:
            # herdr-peers keeps the change, but fails, when it has not told the new lead.
            if not (self._quiet and (record := self.show()) and record.lead == to):
                raise

    def follow_move(self, me: str, former: Iterable[str], reason: str | None = None) -> None:
        """If the record knows this pane by an address from before a move, make `me` its lead."""
        record, former = self.show(), set(former)
        if record is None or record.lead in (None, me):
            return
        if record.lead in former:
            self.handover(record.lead, me)
        elif listed := next((one for one in record.succession if one in former), None):
            self.takeover(listed, reason)
            self.handover(listed, me)

    def takeover(self, me: str, reason: str | None = None) -> None:
        """Take the lead. With a reason, herdr-peers also deposes a lead that is still there."""
        reasons = [f"--reason={wire.sendable(reason, self._env)}"] if reason else []
        self._change("takeover", me, *reasons)

    def release(self, me: str) -> None:
        self._change("release", me)

    def sync(
        self, me: str, lanes: Iterable[str], succession: Iterable[str], reason: str | None = None
    ) -> LeadRecord:
        """Make the record name `me` and these lists. Only for a caller that does hold the lead."""
        lanes, succession = self._others(me, lanes), self._others(me, succession)
        mine = wire.own_addresses(me, self._env)
        record = self.show()
        if record and record.lead and record.lead not in mine:
            if mine.isdisjoint(record.succession):
                where = f" in {record.repo_root}" if record.repo_root else ""
                raise PeersError(
                    f"herdr-peers has {record.lead} as the lead of {self._plan}{where}, and {me} "
                    f"is not among its successors; in that pane, run "
                    f"`herdr-peers lead handover {me} --plan {self._plan}`"
                )
            self.takeover(me, reason)
            record = self.show()
        listed = record and record.lead in mine and (set(record.lanes), record.succession)
        if listed != (set(lanes), succession):
            self.claim(me, lanes, succession)
            record = self.show()
        if record is None or record.lead not in mine:
            raise PeersError(f"herdr-peers did not keep {me} as the lead of {self._plan}")
        return record

    def _others(self, me: str, addresses: Iterable[str]) -> tuple[str, ...]:
        """Return as many of the other addresses as a record holds. The rest can find it by plan."""
        mine = wire.own_addresses(me, self._env)
        return tuple(one for one in dict.fromkeys(addresses) if one not in mine)[:MAX_LISTED]

    def _change(self, verb: str, me: str, *arguments: str) -> None:
        if (pane := wire.pane_of(me)) is None:
            raise PeersError(f"{me!r} is not the address of a pane on this Herdr server")
        scope = [_NOBODY] if self._quiet else []
        # HERDR_PANE_ID goes stale when a pane is moved.
        self._require_success(verb, *self._run(verb, *arguments, f"--pane={pane}", *scope))

    def _require_success(self, verb: str, code: int, output: str) -> None:
        if code:
            lines = redact(output, self._env).strip().splitlines() or ["it gave no reason"]
            complaints = [line for line in lines if line.startswith(_PROGRAM)] or lines
            said = wire.sendable(complaints[-1].removeprefix(f"{_PROGRAM}: ")[:400], {})
            raise PeersError(f"`herdr-peers lead {verb}` exited with {code}: {said}")

    def _program(self) -> str | None:
        found = shutil.which(_PROGRAM, path=self._env.get("PATH", os.defpath))
        return found and os.path.abspath(found)

    def _run(self, verb: str, *arguments: str) -> tuple[int, str]:
        if (program := self._program()) is None:
            raise PeersError("herdr-peers is not on PATH")
        argv, output = [program, "lead", verb, f"--plan={self._plan}", *arguments], bytearray()

        def keep(chunk: bytes) -> None:
            output.extend(chunk)
            if len(output) > _MAX_OUTPUT:
                raise PeersError(f"herdr-peers printed more than {_MAX_OUTPUT} bytes")

        try:
            code = process.run(
                argv, cwd=self._cwd, env=self._env, timeout=self._timeout, output=keep
            )
        except (OSError, ValueError) as error:
            raise PeersError(f"herdr-peers cannot be started: {error}") from error
        if code is None:
            raise PeersError(f"`herdr-peers lead {verb}` did not finish within {self._timeout:g} s")
        return code, output.decode(errors="replace")


def _object_in(output: str) -> dict[str, object]:
    """Return the first JSON object that starts a line. Warnings may surround it."""
    offset = 0
    for line in output.splitlines(keepends=True)[:100]:
        if line.startswith("{"):
            with suppress(ValueError, RecursionError):
                return dict(json.JSONDecoder().raw_decode(output, offset)[0])
        offset += len(line)
    raise BadRecord("it is not JSON")
