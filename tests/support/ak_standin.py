"""A stand-in for `ak`, which is on no registry, and the helper that installs and steers it.

    ak = AkStandIn(tmp_path / "ak")
    ak.set_account("codex", "w1", headroom=64)
    Ak(env=ak.env()).reading(Account("codex", "w1"))
    assert ak.calls("capacity") == [["capacity", "codex", "@w1", "--json"]]
    subprocess.run(["swarmlead", "run"], env=ak.env(os.environ))
    assert ak.accounts_named() == {"codex@w1"}

It shares no code with the client, contacts nothing, and refuses flags that `ak` would refuse.
It takes headroom as given: it has no quota windows, no cache and no env file.
"""

import fcntl
import itertools
import json
import os
import re
import sys
import time

HOME_VARIABLES = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME", "grok": "GROK_HOME"}
PROVIDERS = {"glm": "zai", "azure": "azure", "xai": "xai"}


class AkStandIn:
    """Installs `ak` in `<folder>/bin`. Profiles are given without `@`."""

    def __init__(self, folder, version="1.0.1"):
        import shlex

        self.folder = os.path.abspath(folder)
        self.bin = os.path.join(self.folder, "bin")
        os.makedirs(self.bin)
        command = shlex.join([sys.executable, "-IS", os.path.abspath(__file__), self.folder])
        with open(os.path.join(self.bin, "ak"), "w") as script:
            script.write(f'#!/bin/sh\nexec {command} "$@"\n')
            os.fchmod(script.fileno(), 0o755)
        with State(self.folder) as state:
            state.update(version=version, accounts={}, leases=[], faults={}, agents={}, calls=[])
            state["constants"] = schema_constants()

    def env(self, base=None, **variables):
        """`base`, by default only the current PATH, with the stand-in first on PATH."""
        env = {"PATH": os.environ["PATH"]} if base is None else dict(base)
        return {**env, "PATH": self.bin + os.pathsep + env.get("PATH", os.defpath), **variables}

    def set_account(self, kind, profile, headroom=None, *, resets_at=None, status=None, **extra):
        """Add or change an account. `extra` overrides fields of its `capacity` answer.

        A `resets_at` such as "+5" counts from each call.
        """
        status = status or ("unsupported" if headroom is None else "ok")
        row = {"headroom": headroom, "resets_at": resets_at, "status": status, "extra": extra}
        with State(self.folder) as state:
            state["accounts"][f"{owner_of(kind)} @{profile}"] = row
        os.makedirs(self.home(kind, profile), exist_ok=True)

    def home(self, kind, profile):
        """The folder that the account's home variable names."""
        return profile_folder(self.folder, kind, profile)

    def set_agent(self, kind, argv):
        """The program behind `ak run KIND`. It gets the prompt as its last argument."""
        with State(self.folder) as state:
            state["agents"][kind] = [str(word) for word in argv]

    def misbehave(self, how, *, on="*", text="<html>not what you asked for</html>"):
        """Make one verb, or all, "hang", "flood", "crash" or print "nonsense". None mends it."""
        with State(self.folder) as state:
            state["faults"][on] = how and {"how": how, "text": text}

    def calls(self, verb=None):
        """The arguments of every call so far, or of those to one verb."""
        with State(self.folder) as state:
            return [argv for argv in state["calls"] if verb is None or argv[:1] == [verb]]

    def accounts_named(self):
        """Every `kind@profile` that a call has named, whether or not the account exists."""
        pairs = (pair for argv in self.calls() for pair in itertools.pairwise(argv))
        return {kind + profile for kind, profile in pairs if profile.startswith("@")}

    def leases(self):
        with State(self.folder) as state:
            return live_leases(state)

    def hung_pids(self):
        """The processes of every call that hung: each is `ak` and one child."""
        with State(self.folder) as state:
            return state.get("hung", [])


class State:
    """The stand-in's memory, locked while open and safe against a kill."""

    def __init__(self, folder):
        self.path = os.path.join(folder, "state.json")

    def __enter__(self):
        self.lock = os.open(self.path + ".lock", os.O_CREAT | os.O_RDWR)
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        self.data = {}
        if os.path.exists(self.path):
            with open(self.path) as file:
                self.data = json.load(file)
        return self.data

    def __exit__(self, *error):
        with open(self.path + ".new", "w") as file:
            json.dump(self.data, file)
        os.replace(self.path + ".new", self.path)
        os.close(self.lock)


def schema_constants():
    """The fields whose value the capacity schema fixes, if that schema is at hand."""
    from tests.support.schemas import SHARED

    path = SHARED / "schemas/ak/capacity-v1.json"
    fields = json.loads(path.read_text())["properties"] if path.exists() else {}
    return {name: rule["const"] for name, rule in fields.items() if "const" in rule}


def fail(code, message):
    print(f"ak: {message}", file=sys.stderr)
    sys.exit(code)


def iso(moment):
    return moment and time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def emit(schema, /, **fields):
    print(json.dumps({"schema": schema, "interface": 1, "generated_at": iso(time.time())} | fields))


def cli_of(kind):
    return kind.partition("-")[0]


def owner_of(kind):
    return PROVIDERS.get(kind.partition("-")[2], kind)


def profile_folder(folder, kind, profile):
    return os.path.join(folder, "profiles", cli_of(kind), profile)


def live_leases(state):
    return [lease for lease in state["leases"] if lease["expires_at"] > iso(time.time())]


class Call:
    """One invocation: a kind, a profile, flags, and whatever follows `--`."""

    def __init__(self, folder, state, words, switches=(), options=()):
        self.folder, self.state = folder, state
        self.kind, self.profile, self.flags, self.rest = None, None, {}, []
        words = iter(words)
        for word in words:
            if word == "--":
                self.rest = list(words)
            elif word in switches:
                self.flags[word] = True
            elif word in options:
                self.flags[word] = next(words)
            elif word.startswith("-"):
                fail(2, f"no such flag: {word}")
            elif word.startswith("@"):
                self.profile = word
            else:
                self.kind = word

    def account(self):
        self.profile = self.profile or "@default"
        row = self.state["accounts"].get(f"{owner_of(self.kind)} {self.profile}")
        return row or fail(3, f"there is no account {self.kind} {self.profile}")

    def leases(self):
        account = owner_of(self.kind), self.profile
        return [one for one in live_leases(self.state) if (one["cli"], one["profile"]) == account]

    def cap(self):
        caps = []
        for entry in filter(None, os.environ.get("AGENTKIT_CAPACITY_CAP", "").split(",")):
            found = re.fullmatch(r"(claude|codex|)(@[\w.-]+)=(\d{1,3})", entry)
            if not found:
                fail(2, "AGENTKIT_CAPACITY_CAP is malformed")
            if found[1] in ("", self.kind) and found[2] == self.profile:
                caps.append(int(found[3]))
        return min(caps, default=None)

    def figures(self):
        """The fields that `capacity` and `pick` share."""
        row, cap = self.account(), self.cap()
        headroom = row["headroom"] if row["status"] == "ok" else None
        if headroom is not None and cap is not None:
            headroom = min(headroom, cap)
        verdict = "critical" if row["status"] == "rate_limited" else "unknown"
        if headroom is not None:
            verdict = "critical" if headroom <= 10 else "low" if headroom <= 25 else "ok"
        return {
            "cli": owner_of(self.kind),
            "profile": self.profile,
            "status": row["status"],
            "verdict": verdict,
            "headroom_pct": headroom,
            "binding_window": None if headroom is None else "5h",
            "resets_at": iso(
                time.time() + int(reset) if isinstance(reset := row["resets_at"], str) else reset
            ),
            "leases": len(self.leases()),
        }

    def home_variables(self):
        self.account()
        variable = HOME_VARIABLES.get(cli_of(self.kind))
        if variable is None or self.profile == "@default":
            return {}
        return {variable: profile_folder(self.folder, self.kind, self.profile[1:])}

    def profile_environment(self):
        env = {**os.environ, **self.home_variables()}
        if self.profile != "@default":
            env["AGENTKIT_ACTIVE_PROFILE"] = f"{cli_of(self.kind)}/{self.profile[1:]}"
        return env


def capacity(folder, state, words):
    call = Call(folder, state, words, ["--json", "--self"], ["--model", "--max-age", "--timeout"])
    if "--self" in call.flags:
        own = os.getenv("AGENTKIT_ACTIVE_ACCOUNT") or os.getenv("AGENTKIT_ACTIVE_PROFILE")
        call.kind, profile = (own or fail(3, "not launched by ak")).split("/")
        call.profile = "@" + profile.removeprefix("@")
    fields = {
        **state["constants"],
        **call.figures(),
        "kind": call.kind,
        "thresholds": {"low": 25, "critical": 10},
        "source": "live",
        "age_s": 0,
        "capped": call.cap() is not None,
    }
    fields["reason"] = None if fields["status"] == "ok" else f"the account is {fields['status']}"
    emit("capacity-v1", **fields | call.account()["extra"])


def pick(folder, state, words):
    call = Call(folder, state, words, ["--json", "--allow-unknown"], ["--owner", "--model"])
    if call.profile is None:
        fail(2, "the stand-in refuses a pick that would contact every account")
    row = call.figures()
    unmeasured = row["status"] == "unsupported" and "--allow-unknown" in call.flags
    reason = None if row["headroom_pct"] or unmeasured else "no room"
    if "--owner" in call.flags and any(lease["exclusive"] for lease in call.leases()):
        reason = "leased"
    row |= {"kinds": [call.kind], "eligible": reason is None, "excluded_reason": reason}
    policy = {"target": call.kind, "model": None, "reserve_pct": 10, "need": [], "count": 1}
    chosen = [] if reason else [row]
    emit("pick-v1", **policy, chosen=chosen, candidates=[row], soonest_reset=row["resets_at"])
    return 0 if chosen else 1


def lease(folder, _, words):
    with State(folder) as state:
        if words[0] == "ls":
            return emit("leases-v1", leases=live_leases(state))
        releasing = words[0] == "release"
        call = Call(folder, state, words[releasing:], ["--json"], ["--owner", "--ttl", "--purpose"])
        owner = call.flags.get("--owner", "")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9:._@/-]{0,79}", owner):
            fail(2, "--owner is not an address")
        call.account()
        own = [held for held in call.leases() if held["owner"] == owner]
        kept = [held for held in live_leases(state) if held not in own]
        if releasing:
            state["leases"] = kept if own else fail(1, f"{owner} has no such lease")
            return print(f"released {owner_of(call.kind)} {call.profile} ({owner})")
        granted = new_lease(call, owner)
        state["leases"] = [*kept, granted]
        return print(json.dumps(granted | {"renewed": bool(own)}))


def new_lease(call, owner):
    ttl = re.fullmatch(r"(\d+)([smhd]?)", call.flags.get("--ttl", "4h"))
    seconds = ttl and int(ttl[1]) * {"m": 60, "h": 3600, "d": 86400}.get(ttl[2], 1)
    if not seconds or not 60 <= seconds <= 86400:
        fail(2, "--ttl is out of range")
    purpose = call.flags.get("--purpose")
    if purpose and (len(purpose) > 80 or re.search(r"[\w-]{24}|(^| )sk-|[\0-\x1f]", purpose)):
        fail(2, "--purpose is too long or resembles a key")
    for held in call.leases():
        if held["exclusive"] and held["owner"] != owner:
            holding = f"{held['owner']} until {held['expires_at']}"
            fail(1, f"{held['cli']} {call.profile} is leased to {holding} (exclusive)")
    return {
        "cli": owner_of(call.kind),
        "profile": call.profile,
        "owner": owner,
        "exclusive": call.kind == "codex",
        "purpose": purpose,
        "kind": call.kind,
        "created_at": iso(time.time()),
        "expires_at": iso(time.time() + seconds),
    }


def env(folder, state, words):
    for name, value in Call(folder, state, words).home_variables().items():
        if os.environ.get(name) != value:
            print(f"{name}={value}")


def profiles(folder, state, words):
    if words[0] != "run":
        fail(2, "the stand-in has only `profiles run`")
    call = Call(folder, state, words[1:])
    os.execvpe(call.rest[0], call.rest, call.profile_environment())


def run(folder, state, words):
    import signal
    import subprocess

    call = Call(folder, state, words, ["--ask", "--auto"], ["--cwd", "--output-format"])
    prompt = sys.stdin.read() if call.rest == ["-"] else " ".join(call.rest)
    if not prompt or prompt.startswith("-"):
        fail(2, "the prompt is empty or looks like a flag")
    variables = call.profile_environment()
    variables["AGENTKIT_ACTIVE_ACCOUNT"] = f"{call.kind}/{call.profile}"
    if "--ask" in call.flags:
        variables["AGENTKIT_PERMISSIONS"] = "ask"
    program = state["agents"].get(call.kind) or fail(3, f"{call.kind} is not installed")
    cwd, started = call.flags.get("--cwd", os.getcwd()), time.monotonic()
    as_json = call.flags.get("--output-format") == "json"
    agent = subprocess.Popen(
        [*program, prompt],
        cwd=cwd,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    lines = []
    try:
        for line in agent.stdout:
            lines.append(line)
            print(line, end="", file=sys.stderr if as_json else sys.stdout, flush=True)
        code = 1 if agent.wait() else 0
    except KeyboardInterrupt:
        os.killpg(agent.pid, signal.SIGKILL)
        code = 5
    if as_json:
        envelope = {"interface": 1, "kind": call.kind, "profile": call.profile, "cwd": cwd}
        outcome = {"exit": code, "cli_exit": agent.wait(), "duration_s": time.monotonic() - started}
        print(json.dumps(envelope | outcome | {"result_text": "".join(lines), "truncated": False}))
    return code


def doctor(folder, state, words):
    Call(folder, state, words, ["--json"])
    accounts = [name.split(" @") for name in state["accounts"]]
    kinds = {
        cli: {"installed": True, "version": "1.0.0", "logged_in": [cli, "default"] in accounts}
        for cli, _ in accounts
    }
    named = {cli: [p for c, p in accounts if c == cli and p != "default"] for cli in kinds}
    report = {"interface": 1, "version": state["version"], "kinds": kinds, "profiles": named}
    print(json.dumps(report | {"os": sys.platform, "permissions": "auto", "problems": []}))


def misbehave(folder, how, text):
    if how == "crash":
        raise RuntimeError("the stand-in was told to crash")
    if how == "hang":
        if child := os.fork():
            with State(folder) as state:
                state.setdefault("hung", []).extend([os.getpid(), child])
        time.sleep(120)  # Bounded, so that a failed test leaves nothing for long.
    print(text)
    while how == "flood":
        print(text * 1000)


VERBS = {verb.__name__: verb for verb in (capacity, pick, lease, env, profiles, run, doctor)}


def main(folder, verb="", *words):
    with State(folder) as state:
        state["calls"].append([verb, *words])
    if fault := state["faults"].get(verb) or state["faults"].get("*"):
        return misbehave(folder, **fault)
    if verb == "--version":
        return print(f"agentkit {state['version']} (interface 1)")
    too_old = tuple(map(int, state["version"].split("."))) < (0, 6, 0)
    if verb not in VERBS or (too_old and verb in ("capacity", "lease")):
        fail(2, f"no such command: {verb}")
    return VERBS[verb](folder, state, words)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
