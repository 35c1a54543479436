"""What the text of a changed file shows: checks, strays, and the subject that suits it."""

import json
import tomllib

import pytest

from orchestrator.evidence import strays
from orchestrator.evidence.check_files import CheckFiles, combine, loses_checks
from orchestrator.lead.landing.message import styled

KEY = "ghp_" + "a1B2" * 9


@pytest.mark.parametrize(
    ("role", "paths"),
    [
        ("test", "tests/data.json a/b_test.go a.spec.ts test.sh ci/check-all.sh p/verify p/go.sh"),
        ("settings", "Makefile tests/conftest.py jest.config.js pytest.py .cargo/config.toml"),
        ("mixed", "package.json p/pyproject.toml src/lib.rs"),
        (
            None,
            "src/testing.py contest.py src/check.py p/app.py p/hello.sh README.md",
        ),
        (None, ".github/workflows/tests.yml"),
    ],
)
def test_checks_are_told_from_code(role, paths):
    files = CheckFiles(
        ["./verify --all", "sh go.sh", "python app.py", "sh hello.sh | grep hi"], "p"
    )
    assert {path: files.role(path) for path in paths.split()} == dict.fromkeys(paths.split(), role)


def test_a_file_with_both_keeps_its_code_and_takes_the_other_checks():
    old, new = ({"scripts": {"test": n}, "dependencies": {n: "1"}} for n in ("jest", "true"))
    mixed = combine("package.json", json.dumps(new), json.dumps(old))
    assert json.loads(mixed) == {"scripts": {"test": "jest"}, "dependencies": {"true": "1"}}
    text = '[project]\nname = "new"\n[tool.pytest.ini_options]\naddopts = "-k nothing"\n'
    mixed = combine("pyproject.toml", text, '[project]\nname = "old"\n')
    assert tomllib.loads(mixed)["project"] == {"name": "new"} and "nothing" not in mixed
    rust = "fn f() -> u8 {{\n    {0}\n}}\n#[cfg(test)]\nmod t {{\n    // wants {0}\n}}\n".format
    mixed = combine("lib.rs", rust(2), rust(1))
    assert "    2\n" in mixed and "wants 1" in mixed and "wants 2" not in mixed
    for test in ("#[test]\nfn t() {\n    N\n}\n", "#[cfg(all(test, unix))]\nmod t { N }\n"):
        assert "old" in combine("lib.rs", test.replace("N", "new"), test.replace("N", "old"))
    assert combine("package.json", "{", "{}") == "{"


@pytest.mark.parametrize(
    ("path", "new", "loses"),
    [
        ("Makefile", "test:\n\t@true\n", True),
        ("Makefile", "test:\n\t-sh a.sh\n", True),
        ("Makefile", "test:\n\tsh a.sh || true\n", True),
        ("Makefile", "test:\n\tsh a.sh -v\n", False),
        ("Makefile", "test: ; sh a.sh\n", False),
        ("a.sh", "test:\n# sh a.sh\n", True),
    ],
)
def test_a_check_that_can_no_longer_fail_is_seen_in_its_text(path, new, loses):
    assert loses_checks(path, "test:\n\tsh a.sh\n", new) is loses


@pytest.mark.parametrize(
    ("path", "text", "kind"),
    [
        ("a.py", f"token = '{KEY}'", "a GitHub token"),
        ("a.pem", f"-----BEGIN RSA PRIVATE KEY-----\n{'Ab3+' * 16}\n", "a private key"),
        (".env.local", "DB_PASSWORD=x7Hq92LmPzW4rT8v", "a value assigned to a secret's name"),
        ("a.py", "login('m9X2kQ7vLp4sT8wZ')", "a secret from your variables"),
        (".env.example", "DB_PASSWORD=x7Hq92LmPzW4rT8v", None),
        ("a.py", "API_TOKEN = settings.read_token()", None),
        ("a.py", "HEADER = '-----BEGIN PRIVATE KEY-----'", None),
        ("a.svg", f"{'Zm9v' * 100}/AKIA{'A' * 16}/", None),
        ("moved.py", f"token = 'ghp_{'old0' * 9}'", None),
    ],
)
def test_only_a_new_secret_is_a_stray(path, text, kind):
    before, own = [f"ghp_{'old0' * 9}"], {"MY_TOKEN": "m9X2kQ7vLp4sT8wZ"}
    assert strays.new_secret(path, text, before, own) == kind


def test_links_and_markers():
    targets = {"/etc": True, "../../x": True, "../.git/config": True, "../x": False, "y": False}
    assert {each: strays.leaves_repository("a/link", each) for each in targets} == targets
    assert strays.has_new_markers("", "x\n>>>>>>> main\n")
    assert not strays.has_new_markers("<<<<<<< a\n", "<<<<<<< a\nTitle\n=======\n")


@pytest.mark.parametrize(
    ("recent", "subject", "expected"),
    [
        ("feat: add x|fix(a): mend y|docs: say z", "Add due dates", "feat: add due dates"),
        ("feat: add x|fix(a): mend y|docs: say z", "Fix the date.", "fix: fix the date"),
        ("feat: add x|fix(a): mend y|docs: say z", "chore: Tidy", "chore: Tidy"),
        ("net: add x|http: mend y|os: say z", "README tweak", "http: README tweak"),
        ("Add x.|Mend y.|Say z.", "add dates", "Add dates."),
        ("Add x|Mend y|say z|fix: it", "add dates", "add dates"),
        ("feat: add x", "Add dates", "Add dates"),
    ],
)
def test_a_subject_follows_the_recent_ones(recent, subject, expected):
    assert styled(subject, recent.split("|"), ["src/http/client.go"]) == expected
