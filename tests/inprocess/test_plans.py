"""What the core is told of a plan's settings, and what two plans share."""

import re

from typer.main import get_command

from orchestrator.cli.app import SECTIONS, with_commands
from tests.support.swarm import account, task


def test_the_settings_become_the_rules_of_the_core(project):
    tasks = [*(task(name, touches=["log.txt"]) for name in "ab"), task("c", locks="db")]
    settings = {"max_lanes": 3, "max_gates": 1, "retry_delay": "100ms"}
    project.write(tasks, accounts=[account("w1"), account("w2", lanes=4)], **settings)
    rules = project.open().state().rules
    assert (rules.max_lanes, rules.max_gates, rules.retry_delay) == (3, 1, 0.1)
    assert list(rules.lanes_per_account.values()) == [1, 4]
    assert [(each.delegable, each.locks) for each in rules.tasks[:3]] == [
        (False, set()),
        (False, set()),
        (True, {"db"}),
    ]


def test_equal_plan_ids_in_two_repositories_share_nothing(new_project):
    fences = []
    for project in map(new_project, ["one", "other"]):
        project.write([task("a")])
        fences.append(project.parts().local.fence)
    one, other = (fence.layout for fence in fences)
    assert one.folder.name == other.folder.name
    assert [(fence.epoch, fence.is_passed()) for fence in fences] == [(1, False)] * 2
    assert one.mail != other.mail and one.mark("") != other.mark("")


def test_each_command_has_its_help(project):
    for name in get_command(with_commands()).commands:
        assert "usage: " in project.cli(name, "--help").stdout.lower()


def test_the_help_lists_each_command_once_and_a_newcomers_first(project):
    said = project.cli("--help").stdout
    listed = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", said)
    assert sorted(listed) == sorted(get_command(with_commands()).commands)
    assert re.findall(r"(?m)^(\w.*):$", said) == ["Options", *SECTIONS]
    assert listed[:3] == ["rehearse", "plan", "run"] and "..." not in said.partition("\n")[2]
