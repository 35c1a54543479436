import subprocess
import sys

from orchestrator.agents.driver import Driver


def test_any_other_kind_is_a_plain_command(new_driver):
    driver = new_driver("local", command=("python3", "agent.py"))
    assert type(driver) is Driver
    assert driver.launch("brief").argv == ["python3", "agent.py"]
    assert not driver.interrupt()


def test_drivers_load_lazily_and_need_no_library():
    script = """
import sys
before = set(sys.modules)
import orchestrator.agents.kinds
assert "orchestrator.agents.claude" not in sys.modules
import orchestrator.agents.claude, orchestrator.agents.codex, orchestrator.agents.login
print(*sorted({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert loaded.stdout.split() == ["capacity", "orchestrator"], loaded.stderr
