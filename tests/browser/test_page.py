"""The saved page of a real run whose every text is markup, as Chromium shows it."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.browser.markup import hostile
from tests.support.swarm import Project, account, task

pytestmark = pytest.mark.browser

PLACES = ("goal", "title", "brief", "gate", "notice", "decision", "note", "crash", "need", "answer")
AGENT = """
case $A in
1) swarmlead notify lead "$(cat "$S/notice")"
   swarmlead notify lead "decided: $(cat "$S/decision")"
   swarmlead handoff write --reason capacity_low --next "$(cat "$S/note")" ;;
2) cat "$S/crash"; exit 1 ;;
3) swarmlead notify lead "blocked C3 $(cat "$S/need")" ;;
*) finish ;;
esac
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.add(self.path)
        self.send_response(200 if self.path in self.server.pages else 404)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(self.server.pages.get(self.path, "").encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("run"))
    for place in PLACES:
        (project.shared / place).write_text(hostile(place))
    subject = task(
        "a",
        title=hostile("title"),
        brief=f"{hostile('brief')}\n{'unbroken' * 100}",
        gates=[f"test -f a.txt # {hostile('gate')}"],
    )
    project.write([subject], AGENT, goal=hostile("goal"), accounts=[account("w1"), account("w2")])
    try:
        project.cli("run", "--no-wait", code=3)
        project.cli("answer", "a", hostile("answer"))
        project.cli("run")
        return project.cli("report", "--html").stdout
    finally:
        project.close()


@pytest.fixture(scope="module")
def visit(page, browser):
    without_policy, removed = re.subn(r"<meta http-equiv[^>]*>", "", page)
    assert removed == 1
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = set()
        server.pages = {
            "/": Path(__file__).with_name("viewer.html").read_text(),
            "/report": page,
            "/without-policy": without_policy,
            "/unescaped": hostile("control"),
        }
        threading.Thread(target=server.serve_forever).start()
        try:
            tab = browser.new_page(color_scheme="null")
            tab.goto(f"http://127.0.0.1:{server.server_port}")
            frames = json.loads(tab.locator("#seen:not(:empty)").text_content())
            tab.close()
        finally:
            server.shutdown()
    return SimpleNamespace(frames=frames, loaded=server.asked - server.pages.keys())


def test_only_the_unescaped_control_runs_or_loads_anything(visit):
    assert [name for name, seen in visit.frames.items() if seen["ran"]] == ["unescaped"]
    assert visit.loaded == {"/loaded/control"}


def test_the_page_has_nothing_that_could_run_or_load(visit):
    seen = visit.frames["without-policy"]
    assert not {"script", "img", "link", "iframe", "object", "embed", "form"} & {*seen["tags"]}
    assert not [name for name in seen["attributes"] if name.startswith(("on", "src"))]
    assert seen["links"]
    assert {*seen["links"]} <= {f"#{name}" for name in seen["ids"]}


def test_every_text_is_there_as_text(visit):
    seen = visit.frames["light"]
    sections = {
        "header": ["goal"],
        "review": ["title", "brief", "gate", "crash"],
        "decisions": ["decision"],
        "escalations-and-answers": ["need", "answer"],
        "handoffs-and-successions": ["note"],
        "messages": ["notice"],
    }
    for section, places in sections.items():
        for place in places:
            assert hostile(place) in seen["text"][section]
    for place in ("crash", "need", "answer"):
        assert any(hostile(place) in tip for tip in seen["tips"])


def test_the_arrow_of_a_handoff_joins_its_two_lanes_in_their_accounts_rows(visit):
    for seen in (visit.frames["light"], visit.frames["narrow"]):
        old, new = (
            next(bar for bar in seen["bars"] if f"attempt {n} on local@w{n}" in bar["tip"])
            for n in (1, 2)
        )
        for bar, name in ((old, "local@w1"), (new, "local@w2")):
            row = seen["accounts"][name]
            assert row["top"] < bar["top"] < bar["bottom"] < row["bottom"]
        (arrow,) = seen["arrows"]
        assert old["top"] < arrow["top"] < old["bottom"]
        assert new["top"] < arrow["bottom"] < new["bottom"]
        assert arrow["right"] == pytest.approx(new["left"], abs=2)


def test_it_follows_the_colour_scheme(visit):
    def brightness(colour):
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    light, dark = visit.frames["light"], visit.frames["dark"]
    assert brightness(light["colour"]) < 60 < 200 < brightness(light["background"])
    assert brightness(dark["background"]) < 60 < 200 < brightness(dark["colour"])


def test_it_fits_a_narrow_window_and_zooms_without_a_script(visit):
    seen = visit.frames["narrow"]
    assert seen["overflow"] == 0
    assert [round(width / seen["widths"][0]) for width in seen["widths"]] == [1, 4, 16]
