import re
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.agents.driver import Driver
from orchestrator.agents.registry import BUILT_IN

SOURCE = Path(__file__).parents[2] / "orchestrator"
VENDOR_WORDS = {"claude": ["anthropic", "bedrock"], "codex": ["openai", "chatgpt"]}


def test_any_other_kind_is_a_plain_command(new_driver):
    driver = new_driver("local", command=("python3", "agent.py"))
    assert type(driver) is Driver
    assert driver.launch("brief").argv == ["python3", "agent.py"]
    assert not driver.interrupt()


def loaded_by(statements):
    script = f"import sys; old = set(sys.modules)\n{statements}\nprint(*set(sys.modules) - old)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def packages(modules):
    return {name.split(".")[0] for name in modules} - sys.stdlib_module_names


def test_the_registry_loads_no_driver_and_no_library():
    loaded = loaded_by("from orchestrator.agents import registry; registry.built_in_kinds()")
    assert packages(loaded) == {"orchestrator"}
    assert not loaded & {f"orchestrator.agents.{name}.driver" for name in BUILT_IN}


def test_only_an_acp_driver_needs_more_than_capacity():
    loaded = loaded_by("\n".join(f"import orchestrator.agents.{n}.driver" for n in BUILT_IN[:2]))
    assert packages(loaded) == {"capacity", "orchestrator"}


@pytest.mark.parametrize("kind", BUILT_IN)
def test_a_vendor_is_named_only_in_its_own_folder(kind):
    words = re.compile("|".join([kind, *VENDOR_WORDS.get(kind, ())]), re.IGNORECASE)
    found = [
        (str(path.relative_to(SOURCE)), line.strip())
        for path in SOURCE.rglob("*.py")
        if not path.is_relative_to(SOURCE / "agents" / kind)
        for line in path.read_text().splitlines()
        if words.search(line)
    ]
    # Other programs keep their logins in folders of these names.
    others = ('"antigravity": Credentials(', '"github-copilot"')
    found = [each for each in found if not any(name in each[1] for name in others)]
    # Copilot also reads the files that a repository keeps for other agents.
    found = [each for each in found if each[0] != "agents/copilot/driver.py"]
    assert found == [("agents/registry.py", f'"{kind}",')]


@pytest.mark.parametrize("kind", BUILT_IN)
def test_no_kind_imports_the_registry(kind):
    """The registry imports a kind by name, so import-linter would not see such a cycle."""
    modules = [path.stem for path in (SOURCE / "agents" / kind).glob("[!_]*.py")]
    loaded = loaded_by("\n".join(f"import orchestrator.agents.{kind}.{n}" for n in modules))
    assert "orchestrator.agents.registry" not in loaded
