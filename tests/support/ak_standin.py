"""A stand-in for `ak`, which is on no registry, and the helper that installs and steers it.

    ak = AkStandIn(tmp_path / "ak")
    ak.set_account("codex", "w1", headroom=64)
    Ak(env=ak.env()).reading(Account("codex", "w1"))
    assert ak.calls("capacity") == [["capacity", "codex", "@w1", "--json"]]
    subprocess.run(["swarmlead", "run"], env=ak.env(os.environ))
    assert ak.accounts_named() == {"codex@w1"}

It shares no code with the client, contacts nothing, and refuses flags that `ak` would refuse.
It takes headroom as given: it has no quota windows and no cache.
"""

import fcntl
import itertools
import json
import os
import re
import sys
import time

# The variables that enter a profile, each with its place in the profile's folder.
HOME_VARIABLES = {
    "antigravity": {"HOME": "/home"},
    "claude": {"CLAUDE_CONFIG_DIR": ""},
    "cline": {"CLINE_DIR": ""},
    "codex": {"CODEX_HOME": ""},
    "cursor": {"HOME": "/home", "CURSOR_CONFIG_DIR": "/home/.cursor"},
    "grok": {"GROK_HOME": ""},
    "opencode": {f"XDG_{x.upper()}_HOME": f"/{x}" for x in ("config", "data", "state", "cache")},
    "pi": {"PI_CODING_AGENT_DIR": ""},
}
# What a headless CLI is given with autonomy, and what without.
PERMISSION_FLAGS = {
    "antigravity": ("--dangerously-skip-permissions", ""),
    "claude": ("--dangerously-skip-permissions", "--permission-mode default"),
    "cline": ("--yolo", ""),
    "codex": ("--dangerously-bypass-approvals-and-sandbox", "--sandbox workspace-write"),
    "cursor": ("--force", ""),
    "grok": ("--always-approve", "--permission-mode default"),
    "opencode": ("--auto", ""),
    "pi": ("--approve", ""),
}
PROVIDERS = {"glm": "zai", "azure": "azure", "xai": "xai"}
KEYS = {"zai": "ZAI_CODING_API_KEY", "azure": "AZURE_OPENAI_API_KEY", "xai": "XAI_API_KEY"}
TOKENS = ("input", "output", "cache_read", "cache_write", "total")
VARIANTS = [
    *(f"{cli}-{suffix}" for cli in ("codex", "opencode", "pi") for suffix in PROVIDERS),
    *("claude-glm", "cline-azure", "cline-xai"),
]


class AkStandIn:
    """Installs `ak` in `<folder>/bin`. Profiles are given without `@`."""

    def __init__(self, folder, version="1.5.2", interface=1):
        import shlex

        self.folder = os.path.abspath(folder)
        self.bin, self.env_file = (os.path.join(self.folder, name) for name in ("bin", "env"))
        os.makedirs(self.bin)
        command = shlex.join([sys.executable, "-IS", os.path.abspath(__file__), self.folder])
        with open(os.path.join(self.bin, "ak"), "w") as script:
            script.write(f'#!/bin/sh\nexec {command} "$@"\n')
            os.fchmod(script.fileno(), 0o755)
        with State(self.folder) as state:
            state.update(version=version, accounts={}, leases=[], faults={}, agents={}, calls=[])
            state.update(constants=schema_constants(), interface=interface, installed=[])

    def env(self, base=None, **variables):
        """`base`, by default only the current PATH, with the stand-in first on PATH."""
        env = {"PATH": os.environ["PATH"]} if base is None else dict(base)
        path = self.bin + os.pathsep + env.get("PATH", os.defpath)
        return {**env, "PATH": path, "AGENTKIT_ENV": self.env_file, **variables}

    def set_in_env_file(self, **variables):
        """These outrank the caller's, if its AGENTKIT_ENV names the file as `env` does."""
        with open(self.env_file, "a") as file:
            file.writelines(f"{name}={value}\n" for name, value in variables.items())

    def set_account(self, kind, profile, headroom=None, *, resets_at=None, status=None, **extra):
        """Add or change an account. `extra` overrides fields of its `capacity` answer.

        A `resets_at` such as "+5" counts from each call.
        """
        status = status or ("unsupported" if headroom is None else "ok")
        row = {"headroom": headroom, "resets_at": resets_at, "status": status, "extra": extra}
        with State(self.folder) as state:
            state["accounts"][f"{owner_of(kind)} @{profile}"] = row
            state["installed"].append(cli_of(kind))
        os.makedirs(self.home(kind, profile), exist_ok=True)

    def home(self, kind, profile):
        """The folder that the account's home variable names."""
        return profile_folder(self.folder, kind, profile)

    def set_agent(self, kind, argv):
        """The program behind `ak run KIND`. It gets the prompt, and then the CLI's flags."""
        with State(self.folder) as state:
            state["agents"][kind] = [str(word) for word in argv]

    def misbehave(self, how, *, on="*", text="<html>not what you asked for</html>"):
        """Make one verb, or all, "hang", "flood", "crash" or print "nonsense". None mends it."""
        with State(self.folder) as state:
            state["faults"][on] = how and {"how": how, "text": text}

    def lock_leases(self):
        """As when a process has died while it changed them. They can still be listed."""
        with State(self.folder) as state:
            state["locked"] = True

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


class Failure(SystemExit):
    def __init__(self, code, message):
        super().__init__(code)
        self.message = message


def fail(code, message):
    print(f"ak: {message}", file=sys.stderr)
    raise Failure(code, message)


def iso(moment):
    return moment and time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def emit(schema, /, **fields):
    show({"schema": schema, "interface": 1, "generated_at": iso(time.time())} | fields)


def show(document):
    print(json.dumps(document, indent=2, sort_keys=True))


def cli_of(kind):
    return kind.partition("-")[0]


def owner_of(kind):
    return PROVIDERS.get(kind.partition("-")[2], kind)


def key_of(kind, profile):
    suffix = "" if profile == "@default" else "_" + re.sub(r"\W", "_", profile[1:].upper())
    return KEYS[owner_of(kind)] + suffix if kind in VARIANTS else None


def load_env_file():
    if os.path.isfile(path := os.getenv("AGENTKIT_ENV", "")):
        asks = os.getenv("AGENTKIT_PERMISSIONS") == "ask"
        with open(path) as file:
            os.environ.update(line.split("=", 1) for line in file.read().splitlines())
        os.environ.update({"AGENTKIT_PERMISSIONS": "ask"} if asks else {})


def permissions():
    return (os.getenv("AGENTKIT_PERMISSIONS") or "auto").strip().lower()


def thresholds():
    given = {
        name: os.getenv(f"AGENTKIT_CAPACITY_{name.upper()}") or default
        for name, default in (("low", "25"), ("critical", "10"))
    }
    if not all(text.isdigit() and int(text) <= 100 for text in given.values()):
        fail(2, "a threshold is no percentage")
    if int(given["critical"]) > int(given["low"]):
        fail(2, "the critical threshold is above the low one")
    return {name: int(text) for name, text in given.items()}


def verdict_of(headroom):
    return next((name for name in ("critical", "low") if headroom <= thresholds()[name]), "ok")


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
            found = re.fullmatch(r"([a-z-]*)(@[\w.-]+)=(\d{1,3})", entry)
            if not found or found[1] not in ("", *HOME_VARIABLES, *VARIANTS, *KEYS):
                fail(2, "AGENTKIT_CAPACITY_CAP is malformed")
            if owner_of(found[1]) in ("", owner_of(self.kind)) and found[2] == self.profile:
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
            verdict = verdict_of(headroom)
        elif verdict == "unknown" and cap is not None and verdict_of(cap) != "ok":
            verdict = verdict_of(cap)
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

    def profile_folder(self):
        folder = profile_folder(self.folder, self.kind, self.profile[1:])
        if not os.path.isdir(folder):
            fail(3, f"there is no account {self.kind} {self.profile}")
        return folder

    def home_variables(self):
        if self.profile in (None, "@default"):
            return {}
        places = HOME_VARIABLES[cli_of(self.kind)]
        return {name: self.profile_folder() + place for name, place in places.items()}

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
        "thresholds": thresholds(),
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
    unmeasured = row["status"] == "unsupported" and row["verdict"] == "unknown"
    is_eligible = row["headroom_pct"] or (unmeasured and "--allow-unknown" in call.flags)
    reason = None if is_eligible else f"{row['status']}, with no known room"
    # The owner's own lease counts too.
    blocking = [lease for lease in call.leases() if lease["exclusive"]]
    if "--owner" in call.flags and check_owner(call) and blocking and is_eligible:
        reason = f"leased to {blocking[0]['owner']} until {blocking[0]['expires_at']}"
    row |= {"kinds": [call.kind], "eligible": reason is None, "excluded_reason": reason}
    policy = {"target": call.kind, "model": None, "reserve_pct": 10, "need": [], "count": 1}
    chosen = [] if reason else [row]
    emit("pick-v1", **policy, chosen=chosen, candidates=[row], soonest_reset=row["resets_at"])
    return 0 if chosen else fail(1, f"no {call.kind} account has room")


def check_owner(call):
    owner = call.flags.get("--owner", "")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9:._@/-]{0,79}", owner):
        fail(2, "--owner is not an address")
    return owner


def lease(folder, _, words):
    with State(folder) as state:
        if words[0] == "ls":
            return emit("leases-v1", leases=live_leases(state))
        if state.get("locked"):
            fail(70, "another process has locked the leases")
        releasing = words[0] == "release"
        call = Call(folder, state, words[releasing:], ["--json"], ["--owner", "--ttl", "--purpose"])
        owner = check_owner(call)
        call.account()
        own = [held for held in call.leases() if held["owner"] == owner]
        kept = [held for held in live_leases(state) if held not in own]
        if releasing:
            state["leases"] = kept if own else fail(1, f"{owner} has no such lease")
            return print(f"released {owner_of(call.kind)} {call.profile} ({owner})")
        granted = new_lease(call, owner)
        state["leases"] = [*kept, granted]
        return show(granted | {"renewed": bool(own)})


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
    call = Call(folder, state, words[1:])
    if words[0] == "path":
        return print(call.profile_folder())
    if words[0] != "run":
        fail(2, "the stand-in has only `profiles path` and `profiles run`")
    return os.execvpe(call.rest[0], call.rest, call.profile_environment())


def run(folder, state, words):
    call = Call(folder, state, words, ["--ask", "--auto"], ["--cwd", "--output-format"])
    cwd, started = call.flags.get("--cwd", os.getcwd()), time.monotonic()
    as_json = call.flags.get("--output-format") == "json"
    try:
        outcome = follow(start_agent(call, cwd), sys.stderr if as_json else sys.stdout)
    except Failure as failure:
        outcome = {"exit": failure.code, "cli_exit": None, "error": failure.message}
    if as_json:
        result = outcome.get("result_text", "").strip()
        outcome |= {"result_text": result[:65536], "truncated": len(result) > 65536}
        outcome |= {"duration_s": time.monotonic() - started, "tokens": dict.fromkeys(TOKENS)}
        envelope = {"interface": 1, "kind": call.kind, "profile": call.profile, "cwd": cwd}
        print(json.dumps(envelope | outcome))
    return outcome["exit"]


def start_agent(call, cwd):
    import subprocess

    if {"--ask", "--auto"} <= call.flags.keys() or permissions() not in ("ask", "auto"):
        fail(2, "the permissions are either ask or auto")
    prompt = sys.stdin.read() if call.rest == ["-"] else " ".join(call.rest)
    if not prompt.strip() or prompt.lstrip().startswith("-"):
        fail(2, "the prompt is empty or looks like a flag")
    program = call.state["agents"].get(call.kind) or fail(3, f"{call.kind} is not installed")
    variables = call.profile_environment()
    if (key := key_of(call.kind, call.profile)) and not variables.get(key):
        fail(3, f"{key} is not set")
    variables["AGENTKIT_ACTIVE_ACCOUNT"] = f"{call.kind}/{call.profile}"
    asks = "--ask" in call.flags or permissions() == "ask"
    variables.pop("AGENTKIT_PERMISSIONS", None)
    try:
        return subprocess.Popen(
            [*program, prompt, *PERMISSION_FLAGS[cli_of(call.kind)][asks].split()],
            cwd=cwd,
            env=variables | ({"AGENTKIT_PERMISSIONS": "ask"} if asks else {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
    except OSError as error:
        return fail(3, f"{program[0]} failed to start: {error.strerror}")


def follow(agent, transcript):
    import signal

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    lines = []
    try:
        for line in agent.stdout:
            lines.append(line)
            print(line, end="", file=transcript, flush=True)
        code = 1 if agent.wait() else 0
    except KeyboardInterrupt:
        os.killpg(agent.pid, signal.SIGKILL)
        code = 5
    return {"exit": code, "cli_exit": agent.wait(), "result_text": "".join(lines)}


def doctor(folder, state, words):
    Call(folder, state, words, ["--json"])
    kinds, named = {}, {}
    for kind in [*HOME_VARIABLES, *VARIANTS]:
        key, is_installed = key_of(kind, "@default"), cli_of(kind) in state["installed"]
        logged_in = bool(os.getenv(key)) if key else f"{kind} @default" in state["accounts"]
        version = "1.0.0" if is_installed else None
        kinds[kind] = {"installed": is_installed, "version": version, "logged_in": logged_in}
    for cli in HOME_VARIABLES:
        root = profile_folder(folder, cli, "")
        named[cli] = sorted(set(os.listdir(root)) - {"default"}) if os.path.isdir(root) else []
    keys = sorted(k for k, v in os.environ.items() if v and k.startswith(tuple(KEYS.values())))
    report = {"interface": 1, "version": state["version"], "kinds": kinds, "profiles": named}
    show(report | {"os": sys.platform, "keys": keys, "permissions": permissions(), "problems": []})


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
    if os.access(folder, os.W_OK):
        with State(folder) as state:
            state["calls"].append([verb, *words])
    else:  # A call inside a lane's sandbox is not logged.
        with open(State(folder).path) as file:
            state = json.load(file)
    load_env_file()
    if fault := state["faults"].get(verb) or state["faults"].get("*"):
        return misbehave(folder, **fault)
    if verb == "--version":
        return print(f"agentkit {state['version']} (interface {state['interface']})")
    too_old = tuple(map(int, state["version"].split("."))) < (0, 6, 0)
    if verb not in VERBS or (too_old and verb in ("capacity", "lease")):
        fail(2, f"no such command: {verb}")
    return VERBS[verb](folder, state, words)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
