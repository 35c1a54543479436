"""What `sandbox.allow` makes of an entry that is missing."""

from orchestrator.system.sandbox.kinds import Policy
from orchestrator.system.sandbox.refusals import explain_refusal


def test_a_missing_entry_is_a_folder_unless_its_name_is_a_files(repository):
    folders, files = [".mytool", "tool.v2/", "src"], [".mytool.json", ".mytoolrc"]
    allow = [f"~/{name}" for name in (*folders, *files, "tool.sock")]
    repository.access(sandbox={"allow": allow}).writable()
    home = repository.root / "home"
    assert all((home / name).is_dir() for name in folders)
    assert all((home / name).is_file() for name in files)
    assert not (home / "tool.sock").exists()


def test_advice_that_cannot_tell_a_file_from_a_folder_says_so(repository):
    def advice(name):
        output = f"OSError: [Errno 30] Read-only file system: '{repository.root}/home/{name}'"
        return explain_refusal(output, Policy({}), repository.repo)

    assert "made as a folder" in advice(".mytool") and advice(".mytool").endswith('["~/.mytool"]')
    assert "made as a folder" not in advice(".mytool.json")
