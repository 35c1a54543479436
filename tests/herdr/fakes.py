"""A pane and a clock in memory, for code that decides by a screen and by the time."""

from orchestrator.herdr.client import HerdrError


class Clock:
    time = 0.0

    def now(self):
        return self.time


class FakePane:
    """It answers as Herdr does for one pane, in which an agent follows the plain convention."""

    id, terminal = "w1:p2", "terminal-2"

    def __init__(self):
        self.agent, self.draft, self.messages, self.sent = "omp", "", [], []
        self.takes_enter = True
        # If this is set, it shows in place of the input line.
        self.screen = None
        self.before_reading = lambda: None

    def call(self, method, **params):
        if method == "pane.send_input":
            self.sent.append(params)
            self.draft += params.get("text", "")
            if "Enter" in params.get("keys", ()) and self.takes_enter:
                self.messages.append(self.draft)
                self.draft = ""
        elif method == "pane.read":
            self.before_reading()
            line = "> " + self.draft.replace("\n", " ")
            return {"read": {"text": line if self.screen is None else self.screen}}
        pane = {"pane_id": self.id, "terminal_id": self.terminal, "agent": self.agent}
        return {"pane": pane | {"agent_status": "unknown"}, "panes": [pane]}

    def subscribe(self, *_):
        raise HerdrError("unsupported", "this pane sends no events")
