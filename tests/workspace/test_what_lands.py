"""What lands of an agent's work, and what is sent back before any gate runs."""

import pytest

from tests.support.swarm import COMMIT


def test_a_lane_has_its_own_stash(repository):
    (repository.repo / "README.md").write_text("Stashed.\n")
    repository.git("stash", "-q")
    assert not repository.changed(repository.attempt("git stash; ! git stash pop"))
    assert len(repository.git("stash", "list").splitlines()) == 1


def test_only_the_lead_moves_the_branch(planned):
    planned.begin({"touches": "a.txt"})
    planned.attempt(f"""
    git switch -q swarm/demo && echo 1 > stray.txt && git add . && {COMMIT} -m Stray || exit
    git push -q {planned.repo} swarm/demo; touch a.txt
    """)
    assert "stray.txt" in planned.rejection()
    assert planned.git("log", "main..swarm/demo") == ""


def test_a_filter_that_is_a_script_of_the_repository_is_the_developers(repository):
    repository.commit({"upper.sh": "tr a-z A-Z\n", ".gitattributes": "a.txt filter=upper\n"})
    repository.git("config", "filter.upper.clean", "sh upper.sh")
    work = repository.attempt(f"echo 'touch {repository.shared}/ran' > upper.sh; echo a > a.txt")
    repository.for_checks(work.commit)
    assert repository.work("a", "a.txt") == "A\n" and not (repository.shared / "ran").exists()


@pytest.mark.parametrize("touches", [".", "a.txt"])
def test_what_only_setup_made_or_changed_never_lands(planned, touches):
    planned.commit({"lock.txt": "1\n", ".gitignore": "node_modules/\n"})
    planned.sh("mkdir node_modules; touch node_modules/left-pad.js", planned.repo)
    setup = f"ln -sfn {planned.repo}/node_modules node_modules; echo $$ > lock.txt; touch made"
    planned.begin({"touches": touches, "gates": "test -f node_modules/left-pad.js"}, setup=setup)
    planned.attempt("true")
    planned.attempt("touch a.txt")
    assert planned.land() == ["a.txt"]
    assert planned.why_kept() is None and not planned.lane.path.exists()
    assert (planned.repo / "node_modules/left-pad.js").exists()


def test_of_a_file_that_both_changed_only_the_agents_lines_land(repository):
    repository.commit({"app.ini": "port = 80\n\n\n\nname = old\n"})
    setup = "sed -i.old 's/port = .*/port = 8000/' app.ini; rm app.ini.old"
    repository.attempt("sed 's/old/new/' app.ini > new; mv new app.ini", setup)
    assert repository.work("a", "app.ini") == "port = 80\n\n\n\nname = new\n"


@pytest.mark.parametrize("then", [f"git add . && {COMMIT} -m app", "true"])
def test_a_nested_repository_returns_to_its_lane(planned, then):
    planned.begin({"touches": "app", "gates": "test -d app"})
    planned.attempt(f"git init -q app && cd app && echo 1 > main.c && {then}")
    assert "app is a git repository of its own" in planned.rejection()
    planned.attempt("rm -rf app/.git")
    assert planned.land() == ["app/main.c"]


@pytest.mark.parametrize(
    "script",
    [
        "rm -rf .git; git init -q",
        "git sparse-checkout set --cone docs",
        "git switch -q swarm/demo",
        'touch "$(git rev-parse --git-dir)/index.lock"',
    ],
)
def test_work_is_taken_whatever_the_agent_did_to_its_checkout(repository, script):
    work = repository.attempt(f"{script}; mkdir src; touch a.txt src/x")
    assert repository.changed(work) == ["a.txt", "src/x"]


def test_the_lanes_index_decides_about_ignored_files(repository):
    repository.commit({"old.gen": "old\n", "stays.gen": "stays\n"})
    repository.commit({".gitignore": "*.gen\n"})
    work = repository.attempt(
        "touch new.gen other.gen; git add -f new.gen; git rm -q --cached old.gen"
    )
    changes = repository.git("diff", "--name-status", "--no-renames", "main", work.commit)
    assert changes.split() == ["A", "new.gen", "D", "old.gen"]


def test_files_folders_and_links_may_take_each_others_place(planned):
    planned.commit({"was-file": "1\n", "was-folder/x": "2\n", "linked/x": "3\n", "tool": "4\n"})
    planned.begin()
    planned.attempt("""
    rm -r was-file was-folder linked; mkdir was-file; echo 5 > was-file/x; echo 6 > was-folder
    ln -s was-file linked; chmod +x tool; touch a.txt 'a "b\nc'
    git update-index --assume-unchanged README.md; echo edited > README.md
    """)
    planned.land()
    listing = planned.git("ls-tree", "-r", "-z", "swarm/demo").split("\0")[:-1]
    assert {line.partition("\t")[2]: line[:6] for line in listing} == {
        **dict.fromkeys(["README.md", "a.txt", 'a "b\nc', "was-file/x", "was-folder"], "100644"),
        "linked": "120000",
        "tool": "100755",
    }
    assert planned.landed("README.md") == "edited\n"
