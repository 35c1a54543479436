"""One commit lands for a task, as its gates saw it, and the rest of the lane is kept or removed."""

import venv

from tests.support.swarm import COMMIT, task

# First a syntax error, which the developer's own code does not have, and then the right change.
SCRIPT = f"""
if [ $A = 1 ]; then
    echo 'def (' > src/pkg/__init__.py; echo hunter2 > creds.local
else
    echo 'VALUE = 2' > src/pkg/__init__.py; rm creds.local
fi
mkdir -p src/build; echo 1 > src/build/mod.py
git add -A; {COMMIT} -m "Attempt $A"
python3 -c 'import pkg; print(pkg.VALUE)' > "$S/agent-saw-$A"; true
"""


def install_editable(project):
    """As `pip install -e .` leaves it."""
    venv.create(project.repo / ".venv", symlinks=True)
    site = next(project.repo.glob(".venv/lib/*/site-packages"))
    (site / "__editable__.pkg.pth").write_text(f"{project.repo}/src\n")
    project.env["PATH"] = f"{project.repo}/.venv/bin:{project.env['PATH']}"


def test_a_task_is_judged_by_its_own_code_and_lands_as_one_commit_of_accepted_work(project):
    ignored = ".venv/\n__pycache__/\nbuild/\n"
    project.commit({"src/pkg/__init__.py": "VALUE = 1\n", "lock.txt": "1\n", ".gitignore": ignored})
    install_editable(project)
    gate, brief = "python3 -c 'import pkg; assert pkg.VALUE == 2'", "Raise the value. It is low."
    project.write(
        [task("a", touches=".", gates=[gate], brief=brief)],
        SCRIPT,
        setup="echo $$ > lock.txt; touch made",
        teardown="touch torn-down",
    )

    said = project.cli("run", "--no-wait").stdout

    (rejection,) = project.facts("rejected")
    assert "SyntaxError" in (project.folder / rejection["log"]).read_text()
    assert project.marked("agent-saw-2") == "2"
    assert "gates do not see what git ignores: src/build/mod.py" in project.brief("a", 2)
    assert project.git("diff", "--name-only", "main", "swarm/demo") == "src/pkg/__init__.py\n"
    assert project.git("log", "--format=%B", "main..swarm/demo") == (
        f"Raise the value\n\n{brief}\n\nTask: T-a\nAgent: local\n\n"
    )
    assert "creds.local" not in project.git("log", "--branches", "--tags", "--name-only")

    assert "files outside git: src/build/mod.py" in said
    assert "src/build/mod.py" in project.cli("report").stdout
    assert "--ignored" in project.cli("clean").stdout
    assert (project.worktree("a") / "src/build/mod.py").exists()
    project.cli("clean", "--ignored")
    assert not project.worktree("a").exists()
