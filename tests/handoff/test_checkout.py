import os
import sys

import pytest

from handoff import CheckoutFacts, HandoffError, Mismatch, checkout_facts, read_packet


def test_facts_of_a_dirty_checkout_seen_from_a_subfolder(desk):
    desk.commit("old.py")
    desk.commit("moved.py")
    desk.commit("gone.py")
    desk.git("mv", "old.py", "new.py")
    (desk.checkout / "moved.py").rename(desk.checkout / "unstaged.py")
    desk.git("add", "-N", "unstaged.py")
    (desk.checkout / "gone.py").unlink()
    (desk.checkout / "app.py").write_text("changed")
    (desk.checkout / "src").mkdir()
    (desk.checkout / "src" / "fresh.py").touch()
    (desk.checkout / ".dwprc").touch()
    (desk.plan / "journal.ndjson").touch()

    assert checkout_facts(desk.checkout / "src") == CheckoutFacts(
        repo="project",
        checkout=str(desk.checkout),
        branch="main",
        head=desk.git("rev-parse", "HEAD"),
        pushed=False,
        dirty=(".dwprc", "app.py", "gone.py", "new.py", "src/fresh.py", "unstaged.py"),
    )


def test_a_detached_worktree_is_named_after_its_repository(desk, tmp_path):
    desk.git("worktree", "add", "--detach", tmp_path / "lane")
    desk.checkout = tmp_path / "lane"
    desk.write()
    packet = desk.accept()
    assert (packet.repo, packet.branch) == ("project", "HEAD")


def test_awkward_names_survive_a_handoff(make_desk):
    desk = make_desk('it\'s "a" $(project) é\n')
    names = [" lead", "a b", 'quo"te', "new\nline", "-rf", "a -> b", "日本語", "back\\slash"]
    for name in names:
        (desk.checkout / name).touch()
    desk.write()
    packet = desk.accept()
    assert (packet.dirty, packet.checkout) == (sorted(names), str(desk.checkout))


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS refuses names that are not UTF-8")
def test_names_that_are_not_utf8_survive_a_handoff(make_desk):
    desk = make_desk(os.fsdecode(b"caf\xe9"))
    desk.git("switch", "-qc", os.fsdecode(b"th\xe9"))
    (desk.checkout / os.fsdecode(b"r\xe9sum\xe9")).touch()
    desk.write()
    packet = desk.accept()
    assert (packet.dirty, packet.checkout) == (["r\ufffdsum\ufffd"], str(desk.checkout))
    assert "(accepted)" in (desk.folder / "HANDOFF.md").read_text()


def test_thousands_of_dirty_paths_are_all_recorded_and_briefly_reported(desk):
    paths = [desk.checkout / f"file-{number}" for number in range(3000)]
    for path in paths:
        path.touch()
    assert len(read_packet(desk.write()).dirty) == 3000
    assert "and 2950 more" in (desk.folder / "HANDOFF.md").read_text()
    for path in paths:
        path.unlink()
    with pytest.raises(Mismatch, match="and 2995 more"):
        desk.accept()


def test_inherited_git_variables_do_not_redirect_it(desk, make_desk, monkeypatch):
    other = make_desk("other")
    other.commit("extra.py")
    expected = checkout_facts(desk.checkout)
    monkeypatch.setenv("GIT_DIR", str(other.checkout / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(other.checkout))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other.checkout / ".git" / "index"))
    assert checkout_facts(desk.checkout) == expected


def test_the_index_is_not_refreshed(desk):
    index = desk.checkout / ".git" / "index"
    os.utime(desk.checkout / "app.py", (1, 1))
    before = index.read_bytes()
    assert checkout_facts(desk.checkout).dirty == ()
    assert index.read_bytes() == before


def test_what_is_no_usable_checkout_is_named(desk, tmp_path, monkeypatch):
    (tmp_path / "plain").mkdir()
    for name in ("plain", "absent"):
        with pytest.raises(HandoffError, match=f"cannot read the git checkout .*{name}"):
            checkout_facts(tmp_path / name)
    desk.git("switch", "-q", "--orphan", "empty")
    with pytest.raises(HandoffError, match="no commit"):
        checkout_facts(desk.checkout)
    monkeypatch.setenv("PATH", str(tmp_path / "plain"))
    with pytest.raises(HandoffError, match="cannot run git"):
        checkout_facts(desk.checkout)
