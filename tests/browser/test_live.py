"""The live page in Chromium, with real leads and scripted agents."""

import json
import re
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from tests.browser.markup import hostile
from tests.support.swarm import task
from tests.support.web import Web

pytestmark = pytest.mark.browser


def visit(tab, url):
    tab.goto(url)
    expect(tab.locator("#connection")).to_have_text("Live")


def tab_to(tab, locator):
    for _ in range(60):
        if locator.evaluate("element => element === document.activeElement"):
            return
        tab.keyboard.press("Tab")
    pytest.fail("the keyboard does not reach it")


def test_it_follows_a_rehearsal_through_a_handover_and_a_takeover(project, tab):
    project.repo = project.root / "rehearsal"
    project.repo.mkdir()
    director = project.start("rehearse", "--dir", project.repo)
    # Each stage waits for the director.
    project.wait_for("lead")
    project.stop(director)
    with Web(project) as web:
        visit(tab, web.address)
        expect(tab.locator("#lead")).to_have_text("epoch 1, by claim")
        expect(tab.locator("#lanes article")).to_have_count(3)
        expect(tab.locator("#critical-path")).to_contain_text("command → final")
        tab.evaluate("""() => {
            window.seen = new Set();
            const note = () => document.querySelectorAll("#lead, #estimate")
                .forEach((each) => seen.add(each.textContent));
            new MutationObserver(note).observe(document, {subtree: true, characterData: true});
        }""")
        director.send_signal(signal.SIGCONT)

        expect(tab.locator("#plan-state")).to_have_text("done")
        expect(tab.locator(".node.done")).to_have_count(5)
        seen = tab.evaluate("[...seen]")
        assert "epoch 3, by takeover" in seen and any(each.startswith("in ") for each in seen)
        assert project.exit_code(director) == 0

        tab.get_by_role("link", name="Review its tasks").click()
        expect(tab.locator(".tasks > li").first).to_contain_text("2 attempts")
        tab.get_by_role("link", name=re.compile("^command")).click()
        expect(tab.locator("#task")).to_contain_text("it rewrites the test that it was to pass")
        expect(tab.locator("#task")).to_contain_text("Failed before, and passes now")
        assert all(url.startswith(f"http://127.0.0.1:{web.port}/") for url in tab.asked)


def test_by_keyboard_an_answer_and_then_a_comment_on_a_line_reach_the_agent(project, tab):
    agent = """
    case $T$A in
    a1) swarmlead notify lead "blocked C3 Which greeting?" ;;
    a2) finish; printf 'def greet():\\n    return "helo"\\n' > greet.py ;;
    a3) cue second; swarmlead inbox > "$S/inbox"; sed -i s/helo/hello/ greet.py ;;
    b1) swarmlead notify lead "blocked C3 Which name?" ;;
    b2) finish ;;
    esac
    """
    project.write([task("b"), task("a", touches=["a.txt", "greet.py"])], agent)
    run = project.start()
    project.wait(lambda: len(project.facts("blocked")) == 2)
    with Web(project) as web:
        visit(tab, web.address)
        expect(tab.locator("main section").first).to_contain_text("Which greeting?")
        expect(tab).to_have_title("(2) demo: swarmlead")
        tab_to(tab, tab.locator("#needs-you textarea").last)
        tab.keyboard.type("Say ")
        project.cli("answer", "b", "Any.")
        expect(tab.locator("#done")).to_have_text("1 of 3 done")
        tab.keyboard.type("hello.")
        tab.keyboard.press("Control+Enter")
        expect(tab.locator("#outcome")).to_contain_text("T-a: answered")
        assert project.exit_code(run) == 0 and "Say hello." in project.brief("a", 2)
        expect(tab.locator("#needs-you")).to_have_count(0)

        visit(tab, web.url("/tasks/T-a"))
        file = tab.locator('[data-path="greet.py"]')
        expect(file.locator(".k").first).to_have_text("def")
        tab_to(tab, file.get_by_role("button").first)
        tab.keyboard.press("ArrowDown"), tab.keyboard.press("Enter")
        tab.keyboard.type("It is misspelt.")
        tab.keyboard.press("Control+Enter")
        expect(tab.locator("#outcome")).to_contain_text("T-a: sent back")
        project.marked("started-a-3")
        brief = project.brief("a", 3)
        assert all(s in brief for s in ("line 2 of greet.py", 'return "helo"', "It is misspelt."))

        file.get_by_role("button").first.click()
        tab.locator("dialog textarea").fill("Keep this name.")
        tab.get_by_role("button", name="Send back").click()
        expect(tab.locator("#outcome")).to_contain_text("T-a: answered")
        project.wait(lambda: project.facts("message", kind="instruction"))
        project.cue("second")
        expect(tab.locator("#plan-state")).to_have_text("done")
        expect(tab.locator(".added", has_text='"hello"')).to_have_count(1)
        assert "Keep this name." in (project.shared / "inbox").read_text()
        assert "It is misspelt" in project.git("log", "-1", "--format=%s", "swarm/demo")


class Squatter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.heard.append(f"{self.path} {self.headers}")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'needs': 'planted'})}\n\n".encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def test_it_outlives_its_server_and_keeps_its_token_from_whatever_takes_the_port(project, tab):
    project.write([task("a")], "echo first words; cue more; echo second words; cue never")
    project.start()
    project.marked("started-a-1")
    with Web(project) as web:
        visit(tab, web.address)
        expect(tab.locator(".talk")).to_have_text("first words")
        web.process.kill(), web.process.communicate()
    expect(tab.locator("#connection")).to_contain_text("Not connected")
    with HTTPServer(("127.0.0.1", web.port), Squatter) as squatter:
        squatter.heard = []
        threading.Thread(target=squatter.serve_forever, args=[0.05]).start()
        try:
            tab.get_by_role("link", name="Review", exact=True).click()
            tab.once("dialog", lambda question: question.accept())
            tab.get_by_role("button", name="Pause").click()
            expect(tab.locator("#outcome")).to_contain_text("does not answer")
            project.wait(lambda: len(squatter.heard) > 2)
        finally:
            squatter.shutdown()
    assert web.token not in "".join(squatter.heard) and "planted" not in tab.inner_text("main")
    with Web(project):
        expect(tab.locator("#connection")).to_have_text("Live")
        project.cue("more")
        expect(tab.locator(".talk")).to_contain_text("second words")


def test_every_text_stays_text_and_fits_a_phone_in_light_and_dark(project, browser):
    places = ("goal", "title", "brief", "output", "need", "code", "file")
    for place in places:
        (project.shared / place).write_text(f"{hostile(place)}{'unbroken' * 30}\n")
    name = "file\"'><img src=x onerror=ran=true>.html"
    (project.shared / "name").write_text(name)
    agent = """
    cat "$S/output"; cp "$S/code" "$(cat "$S/name")"; cue go
    swarmlead notify lead "blocked C3 $(cat "$S/need")"
    """
    subject = task("a", title=hostile("title"), brief=hostile("brief"), touches=".")
    project.write([subject], agent, goal=hostile("goal"))
    project.start()
    project.marked("started-a-1")
    # Without the page's policy, so that only its escaping is tested.
    tab = browser.new_page(viewport={"width": 360, "height": 700}, bypass_csp=True)

    def check(*expected):
        for place in expected:
            expect(tab.locator("body")).to_contain_text(hostile(place))
        assert tab.evaluate("[window.ran, document.images.length]") == [None, 0]
        assert tab.evaluate("document.documentElement.scrollWidth") == 360

    with Web(project) as web:
        visit(tab, web.address)
        check("goal", "output")
        project.cue("go")
        check("need")
        for path, expected in (("/review", ["title"]), ("/report", ["need"])):
            visit(tab, web.url(path))
            check(*expected)
        visit(tab, web.url("/tasks/T-a"))
        check("brief", "code", "output", "need")
        tab.locator(".row > button").click()
        expect(tab.locator("#comment-code")).to_contain_text(hostile("code"))
        check()

        shades = []
        for scheme in ("light", "dark"):
            tab.emulate_media(color_scheme=scheme)
            colour = tab.evaluate("getComputedStyle(document.body).backgroundColor")
            shades.append(int(re.findall(r"\d+", colour)[0]))
        assert shades[1] < 60 < 200 < shades[0]
    tab.close()
