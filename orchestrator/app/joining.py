"""Makes this machine one of the hosts of a plan that another machine started."""

from capacity.ak import Ak
from orchestrator.app.caller import refuse_in_lane
from orchestrator.app.membership import run_member
from orchestrator.app.plans import has_member
from orchestrator.app.starting import own_account
from orchestrator.drafting.readiness import herdr_problem, require_ready
from orchestrator.errors import BadInput, WrongState
from orchestrator.lead.roster import MemberOptions, start_member
from orchestrator.plan import opening
from orchestrator.plan.locate import repository_root
from orchestrator.plan.logins import Logins
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.validation import read_settings
from orchestrator.store.choice import database, open_store
from orchestrator.system.git import Git
from orchestrator.views.watch.choice import display_for


def join(*, detach: bool, as_json: bool) -> int:
    """Take part until the plan is done or this host leaves, and return the exit code."""
    refuse_in_lane("join")
    records = _ready_to_join()
    layout, settings = records.layout, StoredSettings.load(records.layout).settings
    display = display_for(records, as_json=as_json)
    accounts = ", ".join(str(entry.account) for entry in settings.pool()) or "no account"
    display.say(f"{layout.folder.name}: this is the host {layout.host}, and it offers {accounts}")
    options = MemberOptions(account=own_account(settings, standby=True), joined=True)
    if detach:
        member = start_member(layout, options)
        display.say(f"taking part in the background; `kill {member.pid}` leaves")
        return 0
    result = run_member(records, options, display)
    if result != "done":
        display.say(f"{layout.host} has left; `swarmlead join` comes back")
        return 130
    display.say(f"Take the work with: git merge {layout.branch}")
    return 0


def _ready_to_join() -> PlanRecords:
    repo = repository_root()
    own = StoredSettings.take(read_settings(repo / SETTINGS_NAME, to_join=True))
    Logins(own.settings, Ak()).check()
    open_store("").epoch()
    database()
    from orchestrator.cluster.joining import joined_plan
    from orchestrator.cluster.store_sync import StoreSync

    records = PlanRecords(joined_plan(repo, own.settings))
    if has_member(records):
        raise WrongState(f"{records.layout.host} already takes part; see `swarmlead status`")
    StoreSync(records).round()
    opening.settle(records.layout)
    own.save_own(records.layout)
    settings = StoredSettings.load(records.layout).settings
    opening.check_copies(repo, settings)
    require_ready(repo, settings, Git(repo).commit_of(records.layout.base) or "HEAD")
    if problem := herdr_problem(repo, settings):
        raise BadInput(problem)
    return records
