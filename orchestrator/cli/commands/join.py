"""`join`."""

from typing import Annotated

import typer

from capacity.ak import Ak
from orchestrator.cli.caller import refuse_in_lane
from orchestrator.cli.readiness import require_ready
from orchestrator.cli.starting import herdr_problem, own_account
from orchestrator.errors import BadInput, WrongState
from orchestrator.lead.in_herdr.own_pane import entered
from orchestrator.lead.succession.member import Member
from orchestrator.lead.succession.roster import Wish, has_member, start_member
from orchestrator.plan import opening
from orchestrator.plan.locate import SETTINGS_NAME, repository_root
from orchestrator.plan.logins import Logins
from orchestrator.plan.records import Records
from orchestrator.plan.snapshot import Snapshot
from orchestrator.settings.mistakes import read_settings
from orchestrator.store.choice import database, open_store
from orchestrator.system.git import Git
from orchestrator.watch.display import display_for


def join(
    detach: Annotated[
        bool, typer.Option("--detach", help="Take part in the background, and return at once.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines.")] = False,
) -> int:
    """Offer this machine's accounts to a plan that another host runs, and stand by to lead it."""
    refuse_in_lane("join")
    records = _ready_to_join()
    layout, settings = records.layout, Snapshot.load(records.layout).settings
    display = display_for(records, as_json=as_json)
    accounts = ", ".join(str(entry.account) for entry in settings.pool()) or "no account"
    display.say(f"{layout.folder.name}: this is the host {layout.host}, and it offers {accounts}")
    wish = Wish(account=own_account(settings, standby=True), joined=True)
    if detach:
        member = start_member(layout, wish)
        display.say(f"taking part in the background; `kill {member.pid}` leaves")
        return 0
    with entered() as pane, display:
        result = Member(records, wish, display, own_pane=pane).run()
    if result != "done":
        display.say(f"{layout.host} has left; `swarmlead join` comes back")
        return 130
    display.say(f"Take the work with: git merge {layout.branch}")
    return 0


def _ready_to_join() -> Records:
    repo = repository_root()
    own = Snapshot.take(read_settings(repo / SETTINGS_NAME, to_join=True))
    Logins(own.settings, Ak()).check()
    open_store("").epoch()
    database()
    from orchestrator.hosts.joining import joined_plan
    from orchestrator.hosts.link import Link

    records = Records(joined_plan(repo, own.settings))
    if has_member(records):
        raise WrongState(f"{records.layout.host} already takes part; see `swarmlead status`")
    Link(records).round()
    opening.settle(records.layout)
    own.save_own(records.layout)
    settings = Snapshot.load(records.layout).settings
    opening.check_copies(repo, settings)
    require_ready(repo, settings, Git(repo).commit_of(records.layout.base) or "HEAD")
    if problem := herdr_problem(repo, settings):
        raise BadInput(problem)
    return records
