"""Which plan comes back from its checkpoint after `git clean -xdf`, and with which bytes."""

import shutil

import pytest

from ledger import Ledger, allocate_plan, materialize
from orchestrator.app.starting import checked_settings
from orchestrator.errors import BadInput
from orchestrator.plan import checkpoint
from orchestrator.plan.checkpoint import records_ref, save, save_for_command
from orchestrator.plan.finding import find_plan
from orchestrator.system.git import Git
from tests.ledger import plans
from tests.support.swarm import account

REF = records_ref("demo")


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    kept = (path for path in paths if path.suffix != ".lock" and path.name != "beat")
    return {str(path.relative_to(folder)): path.read_bytes() for path in kept}


def test_every_byte_and_the_settings_come_back_and_git_gets_no_secret(planned, capsys):
    planned.commit({".gitattributes": "* text eol=crlf\n"})
    planned.begin(accounts=[account("w1", env={"API_TOKEN": "hunter2hunter2"})])
    folder, settings = planned.folder, planned.repo / "swarm.toml"
    # More than one piece of the journal, and bytes that a filter would change.
    ledger = Ledger(folder)
    for number in range(150):
        ledger.observe(f"{number} {'word ' * 380}")
    (folder / 'odd "name\\.log').write_bytes(b"\r\n\0\xff\n")
    save_for_command(planned.layout)
    assert "149 word" in planned.git("show", f"{REF}:{folder.name}/journal.ndjson/000001")
    before, text = files(folder), settings.read_text()
    planned.git("clean", "-xdfq")

    assert find_plan().folder == folder

    assert "and swarm.toml from the plan's last checkpoint" in capsys.readouterr().err
    after = files(folder)
    assert after.pop("journal.ndjson").startswith(before.pop("journal.ndjson"))
    assert after == before and settings.read_text() == text
    assert {path.stat().st_mode & 0o777 for path in (*folder.rglob("*.log"), settings)} == {0o600}
    assert "hunter2" not in planned.git("grep", "-a", "-h", "-e", "token", "-e", "hunter2", REF)


@pytest.mark.parametrize("during_a_save", [False, True])
def test_a_journal_that_was_rolled_under_a_lead_comes_back_whole(
    planned, monkeypatch, during_a_save
):
    planned.begin()
    ledger, git = Ledger(planned.folder), Git(planned.repo)
    for number in range(150):
        ledger.observe(f"{number} {'word ' * 380}")
    save(planned.layout, git, git.move_refs, prune=False)
    list_files = checkpoint._files

    def roll():
        ledger.roll()
        ledger.observe("after the roll")

    def roll_and_list(folder):
        monkeypatch.setattr(checkpoint, "_files", list_files)
        roll()
        return list_files(folder)

    if during_a_save:
        monkeypatch.setattr(checkpoint, "_files", roll_and_list)
    else:
        roll()
    save(planned.layout, git, git.move_refs, prune=False)
    events = ledger.events()
    planned.git("clean", "-xdfq")

    assert Ledger(find_plan().folder).events()[: len(events)] == events


def test_a_checkpoint_follows_changes_and_drops_a_missing_file_only_if_told_to(planned):
    planned.begin()
    folder, git = planned.folder, Git(planned.repo)

    def saved(prune):
        save(planned.layout, git, git.move_refs, prune=prune)
        return planned.git("grep", "-h", "^note ", REF).splitlines()

    (folder / "notes").mkdir()
    for name in "ab":
        (folder / "notes" / name).write_text(f"note {name}\n")
    assert saved(prune=False) == ["note a", "note b"]
    (folder / "notes/a").write_text("note a, edited\n")
    (folder / "notes/b").rename(folder / "notes/.b")
    assert saved(prune=False) == ["note a, edited", "note b"]
    assert saved(prune=True) == ["note a, edited"]
    (folder / "notes/.b").rename(folder / "notes/b")
    assert saved(prune=False) == ["note a, edited", "note b"]
    (folder / "notes").rename(folder / ".notes")
    (planned.home / "checkpoint.json").unlink()
    assert saved(prune=False) == ["note a, edited", "note b"]


def test_a_folder_that_a_file_had_replaced_is_saved_again(planned):
    planned.begin()
    notes, git = planned.folder / "notes", Git(planned.repo)
    notes.mkdir()
    (notes / "a").write_text("in the folder")
    save(planned.layout, git, git.move_refs, prune=False)
    aside = notes.rename(planned.folder / ".notes")
    notes.write_text("a file")
    save(planned.layout, git, git.move_refs, prune=False)
    notes.unlink()
    aside.rename(notes)
    save(planned.layout, git, git.move_refs, prune=False)
    assert planned.git("show", f"{REF}:{planned.folder.name}/notes/a") == "in the folder"


def test_a_plan_whose_folder_and_branch_were_deleted_starts_anew(planned, capsys):
    planned.begin()
    planned.attempt("touch a.txt")
    save_for_command(planned.layout)
    home = planned.home
    shutil.rmtree(planned.repo / ".dwp")
    planned.git("branch", "-D", "swarm/demo")
    planned.open()
    assert planned.home != home and "restored" not in capsys.readouterr().err
    assert planned.workspaces.last_checkpoint("T-a") is None


def test_a_plan_of_another_worktree_is_not_restored_here(planned, monkeypatch):
    planned.begin()
    save_for_command(planned.layout)
    planned.git("worktree", "add", "-q", "--detach", other := planned.root / "other")
    shutil.copy(planned.repo / "swarm.toml", other)
    monkeypatch.chdir(other)
    for _ in range(2):
        with pytest.raises(BadInput, match="not in this checkout"):
            checked_settings(None)
        planned.git("clean", "-xdfq")
    assert not (other / ".dwp").exists()


def test_a_dwp_plan_comes_back(planned):
    folder = allocate_plan(planned.repo, "by_hand")
    (folder / "README.md").write_text("# A plan\n")
    materialize(folder, plans.contract(folder.name))
    planned.write(None, plan=str(folder.relative_to(planned.repo)), goal=None)
    planned.open()
    planned.plan.ledger.start("T-a")
    save_for_command(planned.layout)
    planned.git("clean", "-xdfq")
    checked_settings(None)
    assert Ledger(folder).started("T-a") and (folder / "README.md").exists()
