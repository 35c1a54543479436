"""A stand-in for the Herdr server, with real PTYs: `python -m ... VERSION BINARY`.

`tests/herdr/test_contract.py` holds it to a real one. What differs from 0.9.2 on is written from
Herdr's manual and source. It draws nothing, keeps no layout, and knows few of Herdr's screen rules.
"""

import asyncio
import json
import os
import signal
import sys
import time
import traceback
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

from tests.support.herdr_terminal import COLUMNS, KINDS, ROWS, Terminal

DIGITS = "123456789ABCDEFGHJKMNPQRSTVWXYZ0"
KEYS = {"enter": "\r", "esc": "\x1b", "escape": "\x1b", "tab": "\t", "backspace": "\x7f"}
KEYS |= {"space": " ", "up": "\x1b[A", "down": "\x1b[B", "right": "\x1b[C", "left": "\x1b[D"}
KEYS |= {f"ctrl+{chr(96 + number)}": chr(number) for number in range(1, 27)}
STATUS_CHANGED = "pane.agent_status_changed"
DISPLAY = ("title", "display_agent", "state_labels")
OK = {"type": "ok"}
RESUME = {"claude": ["claude", "--resume"], "codex": ["codex", "resume"]}


class Refusal(Exception):
    """An error code and its message."""


class Pane:
    def __init__(self, place, label):
        self.place, self.label, self.session, self.resume = place, label, None, None
        self.aliases, self.sequences, self.shown, self.shown_for = set(), {}, {}, None
        self.agent, self.state, self.status, self.changed = None, "unknown", "unknown", 0
        self.announced = {"agent_status": "unknown"}

    @property
    def id(self):
        return self.place["pane_id"]

    def command_after_restart(self):
        if self.resume:
            return self.resume["resume_argv"]
        return self.session and [*RESUME[self.session["agent"]], self.session["value"]]

    def fresh(self, kind, params):
        """Whether a report is newer than the last from its source. A stale one is ignored."""
        key, seq = (kind, params["source"]), params.get("seq")
        if key in self.sequences and (seq is None or seq <= self.sequences[key]):
            return False
        if seq is not None:
            self.sequences[key] = seq
        return True


class Server:
    """A method `a.b` of the API is `on_a_b`."""

    def __init__(self, version, binary):
        self.version, self.binary = version, binary
        self.is_old = version.startswith("0.8.")
        self.saved = Path(os.environ["XDG_CONFIG_HOME"]) / "standin-session.json"
        self.panes, self.labels, self.counts, self.focus = [], {}, Counter(), None
        self.history, self.subscribers, self.changes = deque(maxlen=512), [], 0
        self.toast_ends = 0

    async def serve(self):
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        self.restore()
        path = os.environ["HERDR_SOCKET_PATH"]
        listener = await asyncio.start_unix_server(self.converse, path, limit=1 << 20)
        parent = os.getppid()
        while not stop.is_set() and os.getppid() == parent:
            for pane in list(self.panes):
                pane.terminal.sample(drops_dead_reporters=not self.is_old)
                self.refresh(pane)
            await asyncio.sleep(0.1)
        listener.close()
        self.save()
        for pane in self.panes:
            pane.terminal.close()
        os._exit(0)

    def save(self):
        panes = [(pane.place, pane.label, pane.terminal.cwd()) for pane in self.panes]
        self.saved.parent.mkdir(exist_ok=True)
        self.saved.write_text(json.dumps([panes, self.labels, self.counts, self.focus]))
        # Herdr runs these only once a client has attached, and none ever does here.
        commands = {pane.id: pane.command_after_restart() for pane in self.panes}
        self.saved.with_name("standin-resume.json").write_text(json.dumps(present(commands)))

    def restore(self):
        """Each pane comes back under its id, as a new terminal with a plain shell."""
        if self.saved.exists():
            panes, self.labels, counts, self.focus = json.loads(self.saved.read_text())
            self.counts.update(counts)
            for place, label, cwd in panes:
                self.spawn(place, {"cwd": cwd}, label)

    async def converse(self, reader, writer):
        with suppress(ConnectionError, ValueError):
            request = json.loads(await reader.readline())
            answer = self.answer(request)
            send(writer, answer)
            if request["method"] == "events.subscribe" and "result" in answer:
                await self.stream(request["params"]["subscriptions"], reader, writer)
            await writer.drain()
        writer.close()

    def answer(self, request):
        try:
            handler = getattr(self, "on_" + request["method"].replace(".", "_"), None)
            if handler is None:
                raise KeyError(request["method"])
            return {"id": request["id"], "result": handler(request["params"])}
        except KeyError as error:
            return {"id": "", "error": {"code": "invalid_request", "message": f"bad {error}"}}
        except Refusal as error:
            code, message = error.args
        except Exception as error:
            traceback.print_exc()
            code, message = "internal_error", repr(error)
        return {"id": request["id"], "error": {"code": code, "message": message}}

    async def stream(self, subscriptions, reader, writer):
        for event in self.history if self.is_old else ():
            if any(wants(each, event) for each in subscriptions):
                send(writer, event)
        self.subscribers.append(subscriber := (subscriptions, writer))
        try:
            await reader.read()
        finally:
            self.subscribers.remove(subscriber)

    def emit(self, name, about=None, **data):
        if about:
            data |= {"pane_id": about.id, "workspace_id": about.place["workspace_id"]}
        event = {"event": name, "data": data}
        if name != STATUS_CHANGED:
            data["type"] = name
            self.history.append(event)
        for subscriptions, writer in self.subscribers:
            if any(wants(each, event) for each in subscriptions):
                send(writer, event)

    def refresh(self, pane):
        if pane not in self.panes:
            return
        agent, state = pane.terminal.agent(), pane.terminal.state()
        if state != pane.state:
            watched = self.focus and self.focus["tab_id"] == pane.place["tab_id"]
            first = pane.terminal.detected and not pane.terminal.settled
            finished = state == "idle" and agent == pane.agent and not (watched or first)
            pane.terminal.settled |= state == "idle"
            self.changes += 1
            pane.state, pane.changed = state, self.changes
            pane.status = "done" if finished else state
        if agent != pane.agent:
            released = {} if agent else {"released": True}
            self.emit("pane_agent_detected", pane, agent=agent or pane.agent, **released)
            if pane.agent and pane.agent == pane.shown_for:
                pane.shown = {"tokens": pane.shown["tokens"]}
            if pane.resume and pane.resume["agent"] != agent:
                pane.resume = None
            pane.agent = agent
        shown = {key: value for key, value in pane.shown.items() if key != "tokens"}
        now = present({"agent": agent, "agent_status": pane.status, **shown})
        if now != pane.announced:
            pane.announced = now
            self.emit(STATUS_CHANGED, pane, **now)

    def number(self, prefix):
        self.counts[prefix] += 1
        count, digits = self.counts[prefix], ""
        while count:
            count, digit = divmod(count - 1, len(DIGITS))
            digits = DIGITS[digit] + digits
        return prefix + digits

    def place(self, workspace, tab=None, label=None):
        if tab is None:
            tab = self.number(f"{workspace}:t")
            self.labels[tab] = label or tab.rpartition("t")[2]
        return {"workspace_id": workspace, "tab_id": tab, "pane_id": self.number(f"{workspace}:p")}

    def spawn(self, place, params, label=None):
        pane = Pane(place, label)
        env = {**os.environ, "TERM": "xterm-256color", "COLORTERM": "truecolor"}
        env |= (
            {} if self.is_old else {"TERM_PROGRAM": "herdr", "TERM_PROGRAM_VERSION": self.version}
        )
        env |= params.get("env") or {}
        env |= {f"HERDR_{key.upper()}": value for key, value in place.items()}
        env |= {"HERDR_ENV": "1", "HERDR_BIN_PATH": self.binary}
        cwd = params.get("cwd") if os.path.isdir(params.get("cwd") or "") else env["HOME"]
        argv = params.get("command") or ["/bin/sh"]
        try:
            pane.terminal = Terminal(argv, cwd, env, lambda: self.remove(pane, "pane_exited"))
        except OSError as error:
            raise Refusal("layout_apply_failed", str(error)) from error
        self.panes.append(pane)
        if params.get("focus") or self.focus is None:
            self.focus = place
        self.emit("pane_created", pane=self.info(pane))
        return pane

    def remove(self, pane, event):
        self.panes.remove(pane)
        pane.terminal.close()
        if self.focus == pane.place:
            self.focus = self.panes[0].place if self.panes else None
        self.emit(event, pane)

    def find(self, pane_id):
        for pane in self.panes:
            if pane_id == pane.id or pane_id in pane.aliases:
                return pane
        raise Refusal("pane_not_found", f"pane {pane_id} not found")

    def find_agent(self, target):
        for pane in self.panes:
            if target == pane.id and pane.agent:
                return pane
        raise Refusal("agent_not_found", f"agent target {target} not found")

    def find_workspace(self, params):
        wanted = params.get("workspace_id") or (self.focus or {}).get("workspace_id")
        if not self.within("workspace_id", wanted):
            raise Refusal("workspace_not_found", f"workspace {wanted} not found")
        return wanted

    def within(self, key, value):
        return [pane for pane in self.panes if pane.place[key] == value]

    def info(self, pane):
        own = {"terminal_id": pane.terminal.id, "cwd": pane.terminal.cwd(), "label": pane.label}
        state = {"agent": pane.agent, "agent_status": pane.status, **pane.shown}
        always = {"focused": pane.place == self.focus, "revision": 0}
        return present(pane.place | own | state | {"agent_session": pane.session}) | always

    def agent_info(self, pane):
        info = {key: value for key, value in self.info(pane).items() if key != "label"}
        return info | {"state_change_seq": pane.changed}

    def group(self, key, pane):
        """A tab's or a workspace's description."""
        name, members = pane.place[key], self.within(key, pane.place[key])
        info = {key: name, "workspace_id": pane.place["workspace_id"], "number": 1}
        info |= {"label": self.labels.get(name) or name, "focused": self.focus[key] == name}
        info |= {"pane_count": len(members), "agent_status": pane.status}
        if key == "workspace_id":
            tabs = [each.place["tab_id"] for each in members]
            info |= {"tab_count": len(set(tabs)), "active_tab_id": tabs[0]}
        return info

    def groups(self, key):
        return list({pane.place[key]: self.group(key, pane) for pane in self.panes}.values())

    def on_ping(self, params):
        return {"type": "pong", "version": self.version, "protocol": 20 if self.is_old else 22}

    def on_events_subscribe(self, params):
        for each in params["subscriptions"]:
            if each["type"] == STATUS_CHANGED:
                self.find(each["pane_id"])
        return {"type": "subscription_started"}

    def on_notification_show(self, params):
        if not params["title"].strip():
            raise Refusal("invalid_params", "notification title is empty")
        reason = "busy" if time.monotonic() < self.toast_ends else "shown"
        if "[ui.toast]" not in Path(os.environ["HERDR_CONFIG_PATH"]).read_text():
            reason = "disabled"
        if reason == "shown":
            self.toast_ends = time.monotonic() + 3
        return {"type": "notification_show", "shown": reason == "shown", "reason": reason}

    def on_workspace_create(self, params):
        self.labels[workspace := self.number("w")] = params.get("label")
        pane = self.spawn(self.place(workspace), params)
        made = {"workspace": self.group("workspace_id", pane), "tab": self.group("tab_id", pane)}
        return {"type": "workspace_created", "root_pane": self.info(pane), **made}

    def on_workspace_list(self, params):
        return {"type": "workspace_list", "workspaces": self.groups("workspace_id")}

    def on_tab_create(self, params):
        place = self.place(self.find_workspace(params), label=params.get("label"))
        pane = self.spawn(place, params)
        tab = self.group("tab_id", pane)
        return {"type": "tab_created", "tab": tab, "root_pane": self.info(pane)}

    def on_tab_list(self, params):
        return {"type": "tab_list", "tabs": self.groups("tab_id")}

    def on_layout_apply(self, params):
        root = params["root"]
        if root["type"] != "pane" or params.get("tab_id"):
            raise NotImplementedError("the stand-in only makes a new tab of one pane")
        place = self.place(self.find_workspace(params), label=params.get("tab_label"))
        pane = self.spawn(place, root | {"focus": params.get("focus")}, root.get("label"))
        node = {key: value for key, value in root.items() if key != "env"} | {"pane_id": pane.id}
        return {"type": "layout_apply", "layout": layout(pane) | {"root": node}}

    def on_pane_split(self, params):
        beside = self.find(params.get("target_pane_id") or self.focus["pane_id"]).place
        pane = self.spawn(self.place(beside["workspace_id"], beside["tab_id"]), params)
        return {"type": "pane_info", "pane": self.info(pane)}

    def on_pane_list(self, params):
        wanted = params.get("workspace_id") and self.find_workspace(params)
        panes = self.within("workspace_id", wanted) if wanted else self.panes
        return {"type": "pane_list", "panes": [self.info(pane) for pane in panes]}

    def on_pane_get(self, params):
        return {"type": "pane_info", "pane": self.info(self.find(params["pane_id"]))}

    def on_pane_process_info(self, params):
        pane = self.find(params["pane_id"])
        job = [{"pid": each.pid, "name": ""} for each in pane.terminal.foreground()]
        info = {"pane_id": pane.id, "foreground_processes": job}
        return {"type": "pane_process_info", "process_info": info}

    def on_pane_close(self, params):
        self.remove(self.find(params["pane_id"]), "pane_closed")
        return OK

    def on_pane_move(self, params):
        pane, to = self.find(params["pane_id"]), params["destination"]
        old = pane.place
        if to["type"] == "new_workspace":
            workspace = self.number("w")
        else:
            workspace = to.get("tab_id", "").partition(":")[0] or to.get("workspace_id")
        pane.place = self.place(workspace or old["workspace_id"], to.get("tab_id"))
        if pane.place["workspace_id"] == old["workspace_id"]:
            pane.place["pane_id"] = old["pane_id"]
        pane.aliases.add(old["pane_id"])
        if params.get("focus") or self.focus == old:
            self.focus = pane.place
        moved = {f"previous_{key}": value for key, value in old.items()} | {"pane": self.info(pane)}
        self.emit("pane_moved", **moved)
        area = {"x": 0, "y": 0, "width": COLUMNS, "height": ROWS}
        target = layout(pane) | {"area": area, "panes": [], "splits": []}
        moved |= {"changed": True, "focused_pane_id": pane.id, "target_layout": target}
        return {"type": "pane_move", "move_result": moved}

    def on_pane_read(self, params):
        pane, source, form = self.find(params["pane_id"]), params["source"], params.get("format")
        text = pane.terminal.read(source, params.get("lines"), ansi=form == "ansi")
        read = {"source": source, "format": form or "text", "revision": 0, "truncated": False}
        return {"type": "pane_read", "read": pane.place | read | {"text": text}}

    def on_pane_send_text(self, params):
        self.find(params["pane_id"]).terminal.write(params["text"].encode())
        return OK

    def on_pane_send_keys(self, params):
        return self.on_pane_send_input({"pane_id": params["pane_id"], "keys": params["keys"]})

    def on_pane_send_input(self, params):
        terminal = self.find(params["pane_id"]).terminal
        keys = [key if len(key) == 1 else KEYS.get(key.lower()) for key in params.get("keys", [])]
        if None in keys:
            raise Refusal("invalid_key", f"unsupported key {params['keys'][keys.index(None)]}")
        if params.get("text"):
            terminal.paste(params["text"])
        terminal.write("".join(keys).encode())
        return OK

    def on_pane_report_agent(self, params):
        pane, agent = self.find(params["pane_id"]), params["agent"]
        conflicts = agent in KINDS and pane.terminal.detected not in (None, agent)
        if not conflicts and agent != pane.terminal.exited and pane.fresh("state", params):
            pane.terminal.report({key: params[key] for key in ("source", "agent", "state")})
            self.refresh(pane)
        return OK

    def on_pane_report_agent_session(self, params):
        pane = self.find(params["pane_id"])
        if params["source"] == f"herdr:{params['agent']}" and pane.fresh("state", params):
            session = {key: params[key] for key in ("source", "agent")}
            pane.session = session | {"kind": "id", "value": params["agent_session_id"]}
        if params.get("resume_argv") and not self.is_old:
            self.keep_resume_command(pane, params)
        return OK

    def keep_resume_command(self, pane, params):
        argv, holder = params["resume_argv"], pane.terminal.reported
        if "/" in argv[0] or any("'" in word or not word.isprintable() for word in argv):
            raise Refusal("invalid_resume_argv", "no path, apostrophe or control character")
        holds = holder and all(holder[key] == params[key] for key in ("source", "agent"))
        if not (holds if holder else pane.terminal.detected == params["agent"]):
            raise Refusal("resume_not_accepted", "the reporter does not hold the pane")
        if pane.fresh("state", params):
            pane.resume = params

    def on_pane_release_agent(self, params):
        pane = self.find(params["pane_id"])
        reported = pane.terminal.reported or {}
        same = all(reported.get(key) == params[key] for key in ("source", "agent"))
        if same and pane.fresh("state", params):
            pane.terminal.reported = None
            self.refresh(pane)
        return OK

    def on_pane_report_metadata(self, params):
        pane = self.find(params["pane_id"])
        is_late = pane.terminal.exited and params.get("agent") == pane.terminal.exited
        if not is_late and pane.fresh("metadata", params):
            replacing = any(map(params.get, DISPLAY)) and not any("clear" in key for key in params)
            pane.shown_for = params.get("agent") if replacing else pane.shown_for
            for key in DISPLAY:
                if replacing or params.get(f"clear_{key}"):
                    pane.shown.pop(key, None)
                if value := params.get(key):
                    pane.shown[key] = value if key == "state_labels" else value[:80]
            tokens = pane.shown.get("tokens", {}) | params.get("tokens", {})
            pane.shown["tokens"] = {name: value[:80] for name, value in tokens.items() if value}
            self.refresh(pane)
        return OK

    def on_agent_list(self, params):
        agents = [self.agent_info(pane) for pane in self.panes if pane.agent]
        return {"type": "agent_list", "agents": agents}

    def on_agent_get(self, params):
        return {"type": "agent_info", "agent": self.agent_info(self.find_agent(params["target"]))}

    def on_agent_prompt(self, params):
        if not params["text"]:
            raise Refusal("empty_agent_prompt", "agent prompt must not be empty")
        pane = self.find_agent(params["target"])
        if pane.state == "blocked":
            raise Refusal("agent_blocked", f"agent {pane.id} is blocked")
        if pane.agent not in KINDS or pane.terminal.hosted() != pane.agent:
            raise Refusal("agent_not_ready", f"agent {pane.id} is not in the foreground")
        pane.terminal.paste(params["text"])
        asyncio.get_running_loop().call_later(0.3, pane.terminal.write, b"\r")
        return {"type": "agent_prompted", "agent": self.agent_info(pane)}


def present(fields):
    return {key: value for key, value in fields.items() if value}


def layout(pane):
    where = {key: pane.place[key] for key in ("workspace_id", "tab_id")}
    return where | {"zoomed": False, "focused_pane_id": pane.id}


def wants(subscription, event):
    if subscription["type"] != STATUS_CHANGED:
        return subscription["type"].replace(".", "_") == event["event"]
    asked = {key: value for key, value in subscription.items() if key != "type" and value}
    return event["event"] == STATUS_CHANGED and asked.items() <= event["data"].items()


def send(writer, message):
    writer.write(json.dumps(message).encode() + b"\n")


def main():
    asyncio.run(Server(*sys.argv[-2:]).serve())


if __name__ == "__main__":
    main()
