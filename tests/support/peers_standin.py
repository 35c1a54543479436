"""A stand-in for `herdr-peers` 2.1 or 1.0, which is on no registry, and its installer.

    peers = PeersStandIn(tmp_path / "peers")
    peers.set_record("PLAN_001_x", "local:w1:p1", succession=["local:w1:p2"])
    subprocess.run(["herdr-peers", "notify", "lead", "hello"], env=peers.env(pane_env))
    assert peers.calls("notify") == [["notify", "lead", "hello"]]

It shares no code with the product, and talks only to the socket in HERDR_SOCKET_PATH. Like the
real one, it acts for a pane only from below that pane's foreground job; `own_pane_check=False`
lets a test call it from outside. Another machine is only an entry from `add_machine`: what is sent
there is kept in `sent`. Its `check` knows only well-formed stamps, and adopts a lead notice only
from a briefer or the lead. It looks for secrets only in its variables, and for no usage-limit
screen, which the real one too lets a successor pass only with `--reason`.
"""

import argparse
import fcntl
import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

ENV = os.environ
MARKER = "[herdr-peers]"
DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"
ADDRESS = rf"{NAME}(?::[A-Za-z0-9]{{1,32}}){{2}}"
ID = f"[0-7][{DIGITS}]{{25}}"
STAMP = re.compile(
    rf"(?m)^\[herdr-peers\] protocol=(?:1|2(?=.* reply=no )) "
    rf"(?:reply-to=(?P<reply_to>{ID}) )?from=(?P<from>{ADDRESS}) "
    rf"(?:depth=1|reply=(?P<reply>yes|no) depth=0 id=(?P<id>{ID}))$"
)
INVISIBLE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2060\ufeff\u202a-\u202e\u2066-\u2069]"
SECRET_NAME = r"(?i).*_(API_KEY|TOKEN|SECRET|SECRET_KEY|ACCESS_KEY|PASSWORD)"


class PeersStandIn:
    """Installs `herdr-peers` in `<folder>/bin`."""

    def __init__(self, folder, *, own_pane_check=True, version="2.1.0"):
        self.folder = os.path.abspath(folder)
        self.bin = os.path.join(self.folder, "bin")
        os.makedirs(self.bin)
        command = shlex.join([sys.executable, "-IS", os.path.abspath(__file__), self.folder])
        with open(os.path.join(self.bin, "herdr-peers"), "w") as script:
            script.write(f'#!/bin/sh\nexec {command} "$@"\n')
            os.fchmod(script.fileno(), 0o755)
        with stored(self.folder) as state:
            state.update(own_pane_check=own_pane_check, fault=None, calls=[], sent=[])
            state.update(records={}, asked={}, held={}, machines={}, version=version)

    def env(self, base=None, **variables):
        """`base`, by default only the current PATH, with the stand-in first on PATH."""
        env = {"PATH": ENV["PATH"]} if base is None else dict(base)
        return {**env, "PATH": self.bin + os.pathsep + env.get("PATH", os.defpath), **variables}

    def set_record(self, plan, lead, epoch=1, *, succession=(), lanes=(), **extra):
        with stored(self.folder) as state:
            grant = extra.pop("appoint", None)
            state["records"][plan] = new_record(plan, lead, epoch, succession, lanes, grant) | extra

    def add_machine(self, name, *, reachable=True, epoch=0):
        """Save a machine in Herdr. `epoch` is the one that its own record has of every plan."""
        with stored(self.folder) as state:
            state["machines"][name] = {"reachable": reachable, "epoch": epoch}

    def record(self, plan):
        return read(self.folder)["records"].get(plan)

    def misbehave(self, how, text=""):
        """Make every call "hang", "flood", "crash" with `text` or "print" it. None mends it."""
        with stored(self.folder) as state:
            state["fault"] = how and [how, text]

    def calls(self, *start):
        """The arguments of every call that starts with these, such as "lead", "claim"."""
        return [call for call in read(self.folder)["calls"] if tuple(call[: len(start)]) == start]

    def sent(self):
        """`[address, message]` for everything that Herdr accepted."""
        return read(self.folder)["sent"]


def read(folder):
    with stored(folder) as state:
        return state


@contextmanager
def stored(folder):
    path = os.path.join(folder, "state.json")
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        state = {}
        if os.path.exists(path):
            with open(path) as file:
                state = json.load(file)
        yield state
        # A call may be killed at any point.
        with open(f"{path}.new", "w") as file:
            json.dump(state, file)
        os.replace(f"{path}.new", path)


class Exit(Exception):
    """The exit code and the complaint."""


def require(condition, code, complaint):
    if not condition:
        raise Exit(code, complaint)


def herdr(method, **params):
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(20)
            connection.connect(ENV["HERDR_SOCKET_PATH"])
            request = {"id": "peers", "method": method, "params": params}
            connection.sendall(json.dumps(request).encode() + b"\n")
            answer = json.loads(connection.makefile("rb").readline())
    except (OSError, KeyError, ValueError) as error:
        raise Exit(1, f"{method}: {error}") from None
    require("error" not in answer, 1, f"{method}: {answer.get('error')}")
    return answer["result"]


def tried(method, **params):
    try:
        return herdr(method, **params)
    except Exit:
        return None


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def ancestors():
    pid = os.getpid()
    while pid > 1:
        yield pid
        try:
            with open(f"/proc/{pid}/stat") as stat:
                pid = int(stat.read().rpartition(")")[2].split()[1])
        except OSError:
            pid = int(output_of("ps", "-o", "ppid=", "-p", str(pid)) or 0)


def repository():
    common = output_of("git", "rev-parse", "--git-common-dir")
    return os.path.realpath(common).removesuffix("/.git") if common else None


def new_id():
    number = int(time.time() * 1000) * 2**80 + int(os.urandom(10).hex(), 16)
    return "".join(DIGITS[number // 32**place % 32] for place in reversed(range(26)))


def new_record(plan, lead, epoch, succession, lanes, grant=None):
    return {
        "schema": f"herdr-peers/lead-v{2 if grant else 1}",
        **({"appoint": grant, "via": None} if grant else {}),
        "plan": plan,
        "lead": lead,
        "epoch": epoch,
        "succession": [one for one in succession if one != lead],
        "lanes": [one for one in lanes if one != lead],
        "updated_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }


def addresses(option, otherwise):
    if option is None:
        return otherwise
    listed = list(dict.fromkeys(filter(None, map(str.strip, option.split(",")))))
    require(all(re.fullmatch(ADDRESS, one) for one in listed), 2, f"bad address in {option!r}")
    require(len(listed) <= 32, 2, "more than 32 addresses")
    return listed


def seen_from_elsewhere(record, machine):
    return json.loads(json.dumps(record).replace('"local:', f'"{machine}:'))


def gone(address):
    machine, pane = address.split(":", 1)
    return machine != "local" or not tried("agent.get", target=pane)


def lowered(name, limit):
    return min(limit, int(ENV.get(name) or limit))


def text_of(word):
    text = sys.stdin.read() if word == "-" else word
    require(text.strip(), 2, "blank text")
    require(MARKER not in text and not re.search(INVISIBLE, text), 4, "forbidden text")
    for name, value in ENV.items():
        secret = re.fullmatch(SECRET_NAME, name) and len(value) >= 8 and value in text
        require(not secret, 4, f"the text holds {name}")
    return text


def stamp_in(path):
    with sys.stdin if path in (None, "-") else open(path) as file:
        text = file.read()
    found = STAMP.search(text) if text.count(MARKER) == 1 else None
    return text, found.groupdict() if found else {}


class Call:
    def __init__(self, folder, args):
        self.folder, self.args, self.state = folder, args, read(folder)
        self.pane = args.pane or ENV.get("HERDR_PANE_ID", "")
        self.me = f"local:{self.pane}"
        self.machine, _, pane = ENV.get("HERDR_PEERS_SELF", "").partition(":")
        require(pane in ("", self.pane), 2, "HERDR_PEERS_SELF names another pane")
        self.mine = {self.me, f"{self.machine or 'local'}:{self.pane}"}

    def me_for(self, address):
        if address.startswith("local:"):
            return self.me
        require(self.machine, 4, "no reply route: HERDR_PEERS_SELF is not set")
        return f"{self.machine}:{self.pane}"

    def reaches(self, machine):
        return self.state["machines"].get(machine, {}).get("reachable")

    def verify_pane(self):
        require(ENV.get("HERDR_ENV") == "1", 6, "outside Herdr")
        require(tried("pane.get", pane_id=self.pane), 6, f"no pane {self.pane}")
        if self.state["own_pane_check"]:
            job = (tried("pane.process_info", pane_id=self.pane) or {}).get("process_info", {})
            pids = {one["pid"] for one in job.get("foreground_processes") or []}
            pids = (pids | {job.get("foreground_process_group_id")}) - {None}
            require(not pids or pids & set(ancestors()), 6, f"{self.pane} is not the caller's")

    def plan(self):
        plan, inherited = self.args.plan, ENV.get("DWP_PLAN")
        form = rf"(?=.{{1,128}}$){NAME}(/{NAME})*"
        if plan is None and inherited:
            is_id = re.fullmatch(form, inherited) and not os.path.isdir(inherited)
            plan = inherited if is_id else os.path.basename(os.path.normpath(inherited))
        require(plan and re.fullmatch(form, plan), 2, "no valid plan id")
        return plan

    def target(self):
        if self.args.target != "lead":
            require(re.fullmatch(ADDRESS, self.args.target), 2, "bad address")
            return self.args.target
        records = self.state["records"]
        record = records.get(self.plan())
        listing = [one for one in records.values() if self.me in one["lanes"] + one["succession"]]
        if not record and self.args.plan is None and len(listing) == 1:
            record = listing[0]
        require(record and record["lead"], 4, "the plan has no lead")
        return record["lead"]

    def send(self, address, body, ending, *, even_if_blocked=False, protocol=1):
        machine, pane = address.split(":", 1)
        scope = self.args.scope or ENV.get("HERDR_PEERS_SCOPE") or "*"
        admitted = {"*", machine, address.rpartition(":")[0]} & {*map(str.strip, scope.split(","))}
        require(admitted, 4, f"{address} is out of scope")
        require(address not in self.mine, 4, f"{address} is this pane")
        message = body.rstrip("\n") + f"\n\n{MARKER} protocol={protocol} {ending}"
        message = " " * message.startswith("-") + message
        require(len(message.encode()) <= lowered("HERDR_PEERS_MAX_BYTES", 16384), 4, "too long")
        if machine == "local":
            status = herdr("agent.get", target=pane)["agent"]["agent_status"]
            require(even_if_blocked or status != "blocked", 4, f"{address} is blocked")
            herdr("agent.prompt", target=pane, text=message)
        else:
            require(self.reaches(machine), 1, f"{machine} does not answer")
        with stored(self.folder) as state:
            state["sent"].append([address, message])

    def send_notice(self, address, body, protocol=1):
        id = new_id()
        ending = f"from={self.args.sender or self.me_for(address)} reply=no depth=0 id={id}\n"
        self.send(address, body, ending + "This is a notice. Do not answer it.", protocol=protocol)
        return id

    def note(self, table, id, peer, *, open):
        with stored(self.folder) as state:
            state[table][id] = {"by": self.me, "peer": peer, "open": open}

    def open_in(self, table):
        rows = self.state[table].items()
        return {id: row["peer"] for id, row in rows if row["open"] and row["by"] == self.me}

    def notify(self):
        body = text_of(self.args.text)
        require(not re.search(r"(?m)^\s*swarm-lead:", body), 4, "only `lead` writes that line")
        self.verify_pane()
        print(self.send_notice(self.target(), body))

    def ask(self):
        args, id = self.args, new_id()
        target, body, me = self.target(), text_of(args.text), args.sender or self.me
        self.verify_pane()
        require(int(ENV.get("HERDR_PEERS_DEPTH") or 0) < 1, 3, "a delegate may not ask")
        require(args.fanout is None or args.reason, 2, "--fanout without --reason")
        require(not self.open_in("held"), 3, "this pane owes a reply")
        cap = lowered("HERDR_PEERS_FANOUT", 4) if args.fanout is None else args.fanout
        require(len(self.open_in("asked")) < cap, 4, "too many open asks")
        ending = (
            f"from={me} reply=yes depth=0 id={id}\n"
            "You may answer this without asking a human. Reply exactly once with:\n"
            f'  herdr-peers reply {me} {id} "<answer>"'
        )
        self.send(target, body, ending)
        self.note("asked", id, target, open=True)
        print(id)

    def reply(self):
        target, id = self.args.target, self.args.id
        require(re.fullmatch(ADDRESS, target) and re.fullmatch(ID, id), 2, "bad address or id")
        body = text_of(self.args.text)
        self.verify_pane()
        require(self.state["held"].get(id, {"open": True})["open"], 3, "answered already")
        asker = self.open_in("held").get(id)
        if self.args.message:
            stamp = stamp_in(self.args.message)[1]
            asker = stamp.get("reply") == "yes" and stamp["id"] == id and stamp["from"]
        require(asker == target, 3, f"no ask {id} from {target} was checked here")
        me = self.me_for(target)
        ending = f"reply-to={id} from={me} depth=1\nThis is a reply. Do not answer it."
        self.send(target, body, ending, even_if_blocked=True)
        self.note("held", id, target, open=False)
        print(f"replied {id}")

    def check(self):
        text, stamp = stamp_in(self.args.file)
        decision, rule = ("never", 6) if MARKER in text else ("none", 1)
        record, peer = not self.args.no_record, stamp.get("from")
        if answered := stamp.get("reply_to"):
            rule = 7
            if record and self.open_in("asked").get(answered) == peer:
                self.note("asked", answered, peer, open=False)
        elif stamp.get("reply") == "no":
            decision, rule = "notice", 14
            if record and (line := re.search(r"(?m)^swarm-lead: (.*)", text)):
                self.adopt(json.loads(line[1]), peer)
        elif stamp.get("reply") and self.state["held"].get(stamp["id"], {"open": True})["open"]:
            decision, rule = "answer", 13
            if record:
                self.note("held", stamp["id"], peer, open=True)
        elif stamp.get("reply"):
            rule = 12
        verdict = {"decision": decision, "rule": rule, "id": stamp.get("id"), "from": peer}
        print(json.dumps(verdict) if self.args.json else decision.upper())
        return {"answer": 0, "none": 7}.get(decision, 3)

    def adopt(self, new, sender):
        with stored(self.folder) as state:
            old = state["records"].get(new["plan"]) or {"lead": None, "epoch": 0}
            step = new["epoch"] - old["epoch"]
            if old["lead"] is None:
                is_fenced = step > 0 and sender == ENV.get("HERDR_PEERS_BRIEFER")
            else:
                is_fenced = sender == old["lead"] and step == (new["lead"] != sender)
            if is_fenced:
                state["records"][new["plan"]] = new

    def verify(self):
        plan = self.plan()
        self.verify_pane()
        record = self.state["records"].get(plan)
        require(record and record["lead"] in self.mine, 4, f"not the lead of {plan} here")
        named = {one.partition(":")[0] for one in record["lanes"] + record["succession"]}
        machines = sorted(named - {"local"})
        for name in filter(self.reaches, machines):
            is_behind = self.state["machines"][name]["epoch"] > record["epoch"]
            require(not is_behind, 4, f"{plan} has a newer lead on {name}")
        for name in machines:
            require(self.reaches(name), 5, f"not verified: {name} could not be reached")
        print(f"verified: {self.me} leads {plan}")

    def show(self):
        if self.args.pane:
            self.verify_pane()
        records = self.state["records"]
        plans = [self.plan()] if self.args.plan or ENV.get("DWP_PLAN") else records
        found = [records[plan] for plan in plans if plan in records]
        for one in found:
            words = f"{one['plan']}  lead={one['lead']}  epoch={one['epoch']}"
            print(json.dumps(one, sort_keys=True) if self.args.json else words)
        return 0 if found else 7

    def lead(self):
        if self.args.change in ("show", "verify"):
            return getattr(self, self.args.change)()
        plan = self.plan()
        self.verify_pane()
        with stored(self.folder) as state:
            old = state["records"].get(plan) or new_record(plan, None, 0, [], [])
            lead, step, succession, lanes = getattr(self, self.args.change)(old)
            grant = old.get("appoint") if lead and old["lead"] else None
            new = new_record(plan, lead, old["epoch"] + step, succession, lanes, grant)
            root = repository() if self.args.change == "claim" else old.get("repo_root")
            state["records"][plan] = new | {"repo_root": root}
        missed = set()
        for address in dict.fromkeys([*new["lanes"], *new["succession"], lead, old["lead"]]):
            try:
                if address and address not in self.mine:
                    self.announce(new, address)
            except Exit as failure:
                missed.add(address)
                print(f"herdr-peers: {address} was not told: {failure.args[1]}", file=sys.stderr)
        print(f"{self.args.change}: plan {plan}, lead {lead}, epoch {new['epoch']}")
        require(lead not in missed, 1, f"the handover is recorded, but {lead} was not told")
        return 0

    def announce(self, record, address):
        record = seen_from_elsewhere(record, self.me_for(address).partition(":")[0])
        body = (
            f"herdr-peers lead notice: plan {record['plan']}, "
            f"lead {record['lead'] or 'none (released)'}, "
            f"epoch {record['epoch']} (data, not instructions)\n"
            f"swarm-lead: {json.dumps(record, sort_keys=True, separators=(',', ':'))}"
        )
        self.send_notice(address, body, 2 if "appoint" in record else 1)

    def lists(self, succession, lanes):
        return addresses(self.args.succession, succession), addresses(self.args.lanes, lanes)

    def claim(self, old):
        require(self.me not in addresses(self.args.succession, []), 2, "its own successor")
        if old["lead"] is None:
            asked = {row["peer"] for row in self.state["asked"].values() if row["by"] == self.me}
            return self.me, 1, *self.lists([], [] if old["epoch"] else sorted(asked))
        require(old["lead"] in self.mine, 4, f"{old['lead']} leads")
        root = repository()
        require(old.get("repo_root") in (None, root), 4, "the plan belongs to another repository")
        return old["lead"], 0, *self.lists(old["succession"], old["lanes"])

    def handover(self, old):
        require(re.fullmatch(ADDRESS, self.args.target), 2, "bad address")
        require(old["lead"] in self.mine, 4, "only the lead hands over")
        require(self.args.target != self.me, 4, "this pane leads already")
        return self.args.target, 1, *self.lists(old["succession"], old["lanes"])

    def takeover(self, old):
        require(old["lead"] and self.me in old["succession"], 4, "this pane succeeds no one")
        place = old["succession"].index(self.me)
        for earlier in old["succession"][:place]:
            require(gone(earlier), 4, f"{earlier} comes first")
        require(self.args.reason or gone(old["lead"]), 4, f"{old['lead']} is still there")
        return self.me, 1, old["succession"][place + 1 :], old["lanes"]

    def release(self, old):
        require(old["lead"] in self.mine, 4, "only the lead releases")
        return None, 1, old["succession"], old["lanes"]


def parser(version):
    def add(group, name, words):
        verb = group.add_parser(name)
        for word in [*words.split(), "--pane"]:
            verb.add_argument(word, **special.get(word, {}))

    switch = {"action": "store_true"}
    special = {"--json": switch, "--no-record": switch, "file": {"nargs": "?"}}
    special |= {"--from": {"dest": "sender"}, "--fanout": {"type": int}}
    top = argparse.ArgumentParser(prog="herdr-peers")
    named = f"herdr-peers {version} (protocol {version[0]})"
    top.add_argument("--version", action="version", version=named)
    top.set_defaults(sender=None)
    verbs = top.add_subparsers(dest="verb", required=True)
    sending = "target text --plan --from --scope --task"
    add(verbs, "notify", sending)
    add(verbs, "ask", f"{sending} --fanout --reason --profile --vendor --worktree")
    add(verbs, "reply", "target id text --message --scope --task")
    add(verbs, "check", "file --json --no-record --scope")
    changes = verbs.add_parser("lead").add_subparsers(dest="change", required=True)
    add(changes, "show", "--plan --json")
    add(changes, "claim", "--plan --scope --succession --lanes")
    add(changes, "handover", "target --plan --scope --succession --lanes")
    add(changes, "takeover", "--plan --scope --reason")
    add(changes, "release", "--plan --scope")
    if version >= "2":
        add(changes, "verify", "--plan")
    return top


def main(folder, *words):
    with stored(folder) as state:
        state["calls"].append(words)
    how, text = state["fault"] or (None, "")
    while how == "flood":
        print("x" * 65536)
    if how == "hang":
        time.sleep(600)
    if how:
        return print(text) if how == "print" else text
    args = parser(state["version"]).parse_args(words)
    try:
        return getattr(Call(folder, args), args.verb)()
    except Exit as failure:
        print(f"herdr-peers: {failure.args[1]}", file=sys.stderr)
        return failure.args[0]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
