"""Plans that swarmlead did not write."""

from ledger import allocate_plan, materialize
from tests.ledger import plans


def adopt(project, tasks=None, agent="finish", settings=None, **terms):
    folder = allocate_plan(project.repo, "by_hand")
    contract = plans.contract(folder.name, tasks, **terms)
    (folder / "README.md").write_text("# A plan\n")
    for number, task in enumerate(contract["tasks"], 1):
        name = task["id"][2:]
        (folder / f"{number}.task_{name}.md").write_text(f"# {task['id']}\n\nProse about {name}.\n")
    ledger = materialize(folder, contract)
    point_at(project, folder, agent, **(settings or {}))
    return ledger


def point_at(project, folder, agent="finish", **settings):
    plan = str(folder.relative_to(project.repo))
    project.write(None, agent, plan=plan, goal=None, **settings)
