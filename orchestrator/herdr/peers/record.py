"""The installed herdr-peers' lead record, read and changed through its commands alone.

Its files are no part of what it promises to keep stable.
"""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.herdr.peers.leadership import (
    MAX_LISTED,
    BadRecord,
    LeadRecord,
    lead_notice,
    parse_lead_notice,
)
from orchestrator.herdr.peers.program import PeersError, PeersProgram
from orchestrator.model import wire

_NOT_TO_ANSWER, _NO_RECORD = 3, 7
# No machine has this name, so no pane is notified.
_NOBODY = "swarmlead-notifies-nobody"
# These are herdr-peers' own limits: for one pane on another machine, and for a blocked pane.
_REMOTE_SECONDS, _BLOCKED_SECONDS = 80, 600


class PeersRecord:
    """`me` is the address of the pane that this process runs in; herdr-peers checks that.

    `cwd` must lie in the plan's repository, to which a claim ties the record. herdr-peers types a
    notice of a change over a person's draft too, so it may tell only the panes on other machines.
    They have no other way to hear of it, while those on this server read the same record.
    """

    def __init__(
        self, plan: str, env: wire.Env, *, cwd: Path = Path(), timeout: float = 30
    ) -> None:
        self._plan, self._env, self._program = plan, env, PeersProgram(env, cwd, timeout)

    @property
    def present(self) -> bool:
        return self._program.path is not None

    def show(self) -> LeadRecord | None:
        code, output = self._program.run(
            "lead show", f"--plan={self._plan}", "--json", codes=(0, _NO_RECORD)
        )
        if code == _NO_RECORD:
            return None
        try:
            record = LeadRecord.from_json(_object_in(output))
        except BadRecord as error:
            raise PeersError(f"herdr-peers printed an unusable lead record: {error}") from None
        if record.plan != self._plan:
            raise PeersError(f"herdr-peers printed the record of {record.plan}, not {self._plan}")
        return record

    def handover(self, me: str, to: str) -> None:
        if not wire.is_address(to):
            raise PeersError(f"{to!r} is not an address such as local:w1:p2")
        try:
            self._change("handover", me, to, tell=[to, *self._listed()])
        except PeersError:
            # herdr-peers keeps the change, but fails, when it has not told the new lead.
            if not (wire.pane_of(to) and (record := self.show()) and record.lead == to):
                raise

    def follow_move(self, me: str, former: Iterable[str], reason: str | None = None) -> None:
        """If the record knows this pane by an address from before a move, make `me` its lead."""
        record, former = self.show(), set(former)
        if record is None or record.lead in (None, me):
            return
        if record.lead in former:
            self.handover(record.lead, me)
        elif listed := next((one for one in record.succession if one in former), None):
            self._take_over(listed, record, reason)
            self.handover(listed, me)

    def release(self, me: str) -> None:
        self._change("release", me, tell=self._listed())

    def sync(
        self, me: str, lanes: Iterable[str], succession: Iterable[str], reason: str | None = None
    ) -> LeadRecord:
        """Make the record name `me` and these lists. Only for a caller that does hold the lead.

        The panes that an earlier lead listed on other machines stay listed, as lanes.
        """
        mine, record = wire.own_addresses(me, self._env), self.show()
        far = self._elsewhere(record.listed if record and record.lead else ())
        lanes, succession = self._others(me, [*far, *lanes]), self._others(me, succession)
        if record and record.lead and record.lead not in mine:
            if mine.isdisjoint(record.succession):
                where = f" in {record.repo_root}" if record.repo_root else ""
                raise PeersError(
                    f"herdr-peers has {record.lead} as the lead of {self._plan}{where}, and {me} "
                    f"is not among its successors; in that pane, run "
                    f"`herdr-peers lead handover {me} --plan {self._plan}`"
                )
            self._take_over(me, record, reason)
            record = self.show()
        ours = record if record and record.lead in mine else None
        if not ours or (set(ours.lanes), ours.succession) != (set(lanes), succession):
            # A notice costs its reader a turn, and only the successors decide who is believed next.
            tell = () if ours and ours.succession == succession else far
            # If `lanes` were left out, a first claim would list every pane that this one has asked.
            lists = f"--lanes={','.join(lanes)}", f"--succession={','.join(succession)}"
            self._change("claim", me, *lists, tell=tell)
            record = self.show()
        if record is None or record.lead not in mine:
            raise PeersError(f"herdr-peers did not keep {me} as the lead of {self._plan}")
        return record

    def verify(self, me: str, record: LeadRecord) -> None:
        """Raise unless the record's other machines agree that `me` leads. 1.x cannot ask them."""
        if self._program.version().protocol >= 2:
            patience = _REMOTE_SECONDS * len(self._elsewhere(record.listed))
            self._program.run("lead verify", f"--plan={self._plan}", _pane(me), extra_time=patience)

    def submit(self, me: str, notice: wire.Classified) -> None:
        """Let herdr-peers judge a lead notice, and take it into this server's record."""
        record = parse_lead_notice(notice.body)
        with _saved(lead_notice(record, notice.sender or "", notice.id or "", self._env)) as file:
            self._program.run("check", file, _pane(me), codes=(0, _NOT_TO_ANSWER))

    def reply(self, me: str, asker: str, id: str, text: str) -> None:
        # herdr-peers answers only an ask that it has seen, and reads no more than its stamp.
        with _saved(wire.ask("(not kept)", asker, id, self._env)) as file:
            words = f"--message={file}", _pane(me), asker, id, text
            self._program.run("reply", *words, extra_time=_BLOCKED_SECONDS + _REMOTE_SECONDS)

    def _take_over(self, me: str, record: LeadRecord, reason: str | None) -> None:
        """With a reason, herdr-peers also deposes a lead that is still there."""
        reasons = [f"--reason={wire.sendable(reason, self._env)}"] if reason else []
        self._change("takeover", me, *reasons, tell=filter(None, [record.lead, *record.listed]))

    def _listed(self) -> tuple[str, ...]:
        return record.listed if (record := self.show()) else ()

    def _elsewhere(self, addresses: Iterable[str]) -> list[str]:
        here = "local", wire.own_machine(self._env)
        return [one for one in addresses if one.partition(":")[0] not in here]

    def _others(self, me: str, addresses: Iterable[str]) -> tuple[str, ...]:
        """Return as many of the other addresses as a record holds. The rest can find it by plan."""
        mine = wire.own_addresses(me, self._env)
        return tuple(one for one in dict.fromkeys(addresses) if one not in mine)[:MAX_LISTED]

    def _change(self, verb: str, me: str, *arguments: str, tell: Iterable[str]) -> None:
        # The option replaces the developer's scope, so it must not be wider.
        allowed = wire.scope_of(self._env)
        told = [one for one in self._elsewhere(tell) if wire.in_scope(one, allowed)]
        scope = ",".join(sorted({one.rpartition(":")[0] for one in told})) or _NOBODY
        words = f"--plan={self._plan}", *arguments, _pane(me), f"--scope={scope}"
        self._program.run(f"lead {verb}", *words, extra_time=_REMOTE_SECONDS * len(told))


def _pane(me: str) -> str:
    """Return the option that names our pane, as HERDR_PANE_ID goes stale when a pane is moved."""
    if (pane := wire.pane_of(me)) is None:
        raise PeersError(f"{me!r} is not the address of a pane on this Herdr server")
    return f"--pane={pane}"


@contextmanager
def _saved(message: str) -> Iterator[str]:
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.write(message)
            file.flush()
            yield file.name
    except OSError as error:
        raise PeersError(f"a message for herdr-peers cannot be saved: {error}") from error


def _object_in(output: str) -> dict[str, object]:
    """Return the first JSON object that starts a line. Warnings may surround it."""
    offset = 0
    for line in output.splitlines(keepends=True)[:100]:
        if line.startswith("{"):
            with suppress(ValueError, RecursionError):
                return dict(json.JSONDecoder().raw_decode(output, offset)[0])
        offset += len(line)
    raise BadRecord("it is not JSON")
