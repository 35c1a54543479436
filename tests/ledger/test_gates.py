import dataclasses
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger import LedgerError, Refused, process
from tests.ledger.plans import alive, task, wait_until


@pytest.fixture
def scripted(make_plan):
    """A started task whose gate runs the given shell script."""

    def make(script, **terms):
        plan = make_plan(task("a", "sh check.sh"), **terms)
        plan.write({"check.sh": script})
        plan.ledger.start("T-a")
        return plan

    return make


def pids(plan):
    path = plan.repo / "pids"
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def underway(plan):
    return any("underway" in log.read_text() for log in plan.folder.glob("gates/T-a/*.log"))


def test_a_gate_records_what_it_ran(scripted):
    plan = scripted("echo out; echo err >&2; exit 3")
    run = plan.ledger.gate("T-a", "AC-a")
    event = plan.last()
    assert (run.exit_code, run.passed) == (3, False)
    assert (event["command"], event["cwd"]) == ("sh check.sh", str(plan.repo))
    assert (event["exit_code"], event["trust"], event["evidence_path"]) == (3, "observed", run.log)
    assert "out\nerr\n" in (plan.folder / run.log).read_text()


def test_a_gate_needs_a_started_task_and_a_declared_criterion(plan):
    with pytest.raises(Refused, match="has not started"):
        plan.ledger.gate("T-a", "AC-a")
    plan.ledger.start("T-a")
    with pytest.raises(LedgerError, match="no gate for 'AC-b'; it declares: AC-a"):
        plan.ledger.gate("T-a", "AC-b")
    assert plan.types() == ["approval", "task_start"]


def test_a_gate_command_is_compared_with_the_declared_check(plan):
    def gate(command):
        return plan.cli("gate", "--task", "T-a", "--criterion", "AC-a", "--json", command)

    plan.ledger.start("T-a")
    other = gate('"test -d ."')
    assert other.code == 1
    assert "which is: test -f a.txt" in other.err
    assert "gate_run" not in plan.types()
    plan.write({"a.txt": ""})
    assert gate(["test", "-f", "a.txt"]).code == 0


def test_a_check_outside_the_allowed_commands_is_never_run(make_plan):
    plan = make_plan(task("a", "touch ran"), criteria={"AC-a": {"accepted_evidence": ["asserted"]}})
    plan.ledger.start("T-a")
    with pytest.raises(Refused, match="allowed_command_classes"):
        plan.ledger.gate("T-a", "AC-a")
    assert not (plan.repo / "ran").exists()


def test_every_check_of_a_criterion_must_pass(make_plan):
    gates = [{"criterion": "AC-a", "check": f"test -f {name} # comment"} for name in "xy"]
    plan = make_plan(task("a", gate_intent=gates))
    plan.ledger.start("T-a")
    plan.write({"y": ""})
    assert not plan.ledger.gate("T-a", "AC-a").passed
    plan.write({"x": ""})
    assert plan.ledger.gate("T-a", "AC-a").passed


def test_a_gate_streams_to_disk_and_holds_no_lock(scripted):
    plan = scripted("echo underway; until test -f go; do sleep 0.01; done")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(plan.ledger.gate, "T-a", "AC-a")
        try:
            wait_until(lambda: underway(plan))
            plan.open(lock_timeout=0).observe("written while the gate runs")
        finally:
            plan.write({"go": ""})
    assert running.result().passed
    assert plan.types()[-2:] == ["observation", "gate_run"]


def test_a_flood_of_output_keeps_its_start_and_end(scripted):
    plan = scripted("echo first; head -c 9000000 /dev/zero; echo last")
    log = (plan.folder / plan.ledger.gate("T-a", "AC-a").log).read_bytes()
    assert len(log) < 2**21 + 200
    assert all(part in log for part in (b"first\n", b"bytes omitted]", b"last\n"))


def test_a_timeout_ends_the_whole_tree(scripted, monkeypatch):
    monkeypatch.setattr(process, "_TERM_GRACE_SECONDS", 0.1)
    plan = scripted(
        "trap '' TERM\n"
        "echo $$ >> pids\n"
        "sh -c 'sleep 300 & echo $! >> pids'\n"
        "env -i sleep 300 & echo $! >> pids\n"
        "wait\n"
    )
    assert plan.ledger.gate("T-a", "AC-a", timeout=1).exit_code == 124
    assert len(pids(plan)) == 3
    assert not any(map(alive, pids(plan)))


def test_a_daemon_that_a_gate_leaves_behind_is_ended(scripted):
    spawn = "import subprocess as s; print(s.Popen(['sleep', '300'], start_new_session=True).pid)"
    plan = scripted(f'python3 -c "{spawn}" > pids')
    assert plan.ledger.gate("T-a", "AC-a").passed
    assert [alive(pid) for pid in pids(plan)] == [False]


def test_ending_the_command_ends_its_gate(scripted):
    plan = scripted("sleep 300 & echo $! > pids; echo underway; wait")
    with subprocess.Popen(plan.command("gate", "--task", "T-a", "--criterion", "AC-a")) as child:
        wait_until(lambda: underway(plan))
        child.terminate()
    assert child.returncode == 128 + signal.SIGTERM
    assert not alive(pids(plan)[0])
    assert "gate_run" not in plan.types()


def test_a_gate_reads_no_input_and_reports_a_signal_as_a_failure(scripted):
    plan = scripted("read -r line || kill -9 $$")
    command = plan.command("gate", "--task", "T-a", "--criterion", "AC-a")
    subprocess.run(command, input=b"a line that the gate must not see\n", capture_output=True)
    assert plan.last()["exit_code"] == 137


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
def test_a_timeout_must_be_positive(scripted, timeout):
    with pytest.raises(LedgerError, match="positive number"):
        scripted("true").ledger.gate("T-a", "AC-a", timeout=timeout)


def test_a_run_is_recorded_later_by_another_process_and_only_once(plan, tmp_path):
    plan.ledger.start("T-a")
    (tmp_path / "a.txt").touch()
    run = plan.ledger.run_gate("T-a", "AC-a", cwd=tmp_path)
    assert run.passed
    assert plan.ledger.status("T-a") == "in_progress"
    successor = plan.open()
    event = successor.record_gate(successor.load_gate_run(run.log))
    assert plan.ledger.record_gate(run) == event
    assert plan.types().count("gate_run") == 1
    assert plan.ledger.status("T-a") == "completed"


def test_a_run_that_was_altered_is_not_recorded(plan):
    plan.ledger.start("T-a")
    run = plan.ledger.run_gate("T-a", "AC-a", cwd=plan.repo)
    with pytest.raises(Refused, match="does not match the receipt"):
        plan.ledger.record_gate(dataclasses.replace(run, exit_code=0))
    (plan.folder / run.log).write_text("all good")
    with pytest.raises(LedgerError, match="changed after the run"):
        plan.ledger.record_gate(run)
    assert "gate_run" not in plan.types()


def test_a_run_that_began_before_an_amendment_is_not_recorded(plan):
    plan.ledger.start("T-a")
    run = plan.ledger.run_gate("T-a", "AC-a", cwd=plan.repo)
    plan.amend(lambda draft: draft["tasks"][0]["gate_intent"][0].update(check="test -s a.txt"))
    with pytest.raises(Refused, match="run it again"):
        plan.ledger.record_gate(run)


def reused(plan, **options):
    return plan.ledger.gate("T-a", "AC-a", reuse=True, **options).reused


def test_a_pass_is_reused_only_for_the_same_inputs(scripted, monkeypatch):
    plan = scripted("true", git=True)
    assert [reused(plan), reused(plan)] == [False, True]
    assert plan.types().count("gate_run") == 1
    plan.write({"outside-the-surface.txt": "1"})
    assert not reused(plan)
    plan.write({"outside-the-surface.txt": "2"})
    assert not reused(plan)
    monkeypatch.setenv("PYTHONPATH", "elsewhere")
    assert not reused(plan)
    assert not reused(plan, selection="fast")


def test_a_failure_is_never_reused(scripted):
    plan = scripted("exit 1")
    assert [reused(plan), reused(plan)] == [False, False]


def test_a_pass_that_an_amendment_voided_is_not_reused(scripted):
    plan = scripted("true")
    plan.ledger.gate("T-a", "AC-a")
    plan.amend(lambda draft: draft["acceptance"]["criteria"][0].update(statement="It is fast."))
    assert [reused(plan), reused(plan)] == [False, True]


def test_a_child_with_its_own_session_and_environment_is_ended(scripted):
    spawn = (
        "import subprocess as s; c = s.Popen(['/bin/sleep', '300'], env={}, "
        "start_new_session=True); open('pids', 'w').write(str(c.pid)); "
        "print('underway', flush=True); c.wait()"
    )
    plan = scripted(f'python3 -c "{spawn}"')
    with subprocess.Popen(plan.command("gate", "--task", "T-a", "--criterion", "AC-a")) as child:
        wait_until(lambda: underway(plan))
        child.terminate()
    assert [alive(pid) for pid in pids(plan)] == [False]
