"""The examples, run as they are written."""

import re
import runpy
import shutil

import pytest

from tests.support.manual import ROOT, blocks, shell


def test_the_custom_agent(project):
    folder = shutil.copytree(ROOT / "examples/custom-agent", project.root / "copy")
    assert " \n" in (folder / "notes/monday.txt").read_text()
    [(_, commands)] = blocks(folder / "README.md")
    shell(project, commands, folder)
    assert (folder / "notes/monday.txt").read_text() == "Buy flour.\nCall the baker.\n"
    assert (folder / "recipes/bread.txt").read_text() == "Flour, water, salt.\nWait a day.\n"


def test_a_new_kind_of_agent_is_one_folder_and_one_line(project):
    example, copy = ROOT / "examples/custom-kind", project.root / "package/orchestrator"
    [(_, line), (_, commands)] = blocks(example / "README.md")
    shutil.copytree(ROOT / "orchestrator", copy)
    shutil.copytree(example / "scribe", copy / "agents/scribe")
    registry = copy / "agents/registry.py"
    registry.write_text(registry.read_text().replace(",\n)\n", f",\n    {line})\n", 1))
    project.env["PYTHONPATH"] = str(copy.parent)
    shutil.copy(example / "bin/scribe", project.root / "bin")
    folder = project.root / "plan"
    folder.mkdir()
    shutil.copy(example / "swarm.toml", folder)

    said, _ = shell(project, f"{commands}swarmlead report", folder)

    assert (folder / "greeting.txt").read_text() == "hello\n"
    assert "scribe@default: scribe 1.0.0, pays by API key" in said
    assert "> Write greeting.txt" in said
    assert "Tokens: 42 in 1 lane" in said


@pytest.mark.parametrize(
    ("script", "library", "printed"),
    [
        ("record_a_task", "ledger", r"refused: .*\ngate passed: True\nstatus: completed\n"),
        (
            "choose_an_account",
            "capacity",
            r".*critical, so handoff\n.*\n.*\nuse next: codex@home\n",
        ),
        ("pass_work_on", "handoff", r"written: pending\nrefused: .*scratch.*\naccepted: Split.*\n"),
    ],
)
def test_a_library_by_itself(project, capsys, script, library, printed):
    path = ROOT / f"examples/libraries/{script}.py"
    runpy.run_path(str(path))
    assert re.fullmatch(printed, capsys.readouterr().out)
    ours = r"(?m)^(?:from|import) (ledger|capacity|handoff|orchestrator)"
    assert re.findall(ours, path.read_text()) == [library]
