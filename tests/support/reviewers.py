"""A pool whose scripted agents also review."""

from tests.support.swarm import account

CLEAN = 'swarmlead notify lead "REVIEW: clean"'


def with_reviewer(project, tasks, reviewing, working="finish", vendors=("one", "two"), **settings):
    """Every vendor runs one script, which does `reviewing` in a reviewer's lane."""
    script = f"""
    if [ $SWARMLEAD_ROLE = work ]; then {working}; exit; fi
    cp "$S/brief-$T-$A" "$S/review-$T-$A"
    {reviewing}
    """
    agents = {vendor: {"command": project.script(script)} for vendor in vendors}
    accounts = [account(f"w{n}", vendor) for vendor in vendors for n in (1, 2)]
    project.write(tasks, script, **{"agents": agents, "accounts": accounts, **settings})
