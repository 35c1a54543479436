"""A repository in which to save task lists, and read them as `init --from` does."""

from orchestrator.drafting.task_lists import read_task_list
from orchestrator.settings.toolchain import Package
from orchestrator.system.git import Git


class Lists:
    def __init__(self, repo):
        self.repo = repo
        repo.mkdir()
        Git(repo)("init", "-q", "--template=")

    def write(self, files, **saving):
        for name, text in files.items():
            (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / name).write_text(text, **saving)

    def track(self, names):
        self.write(dict.fromkeys(names, ""))
        Git(self.repo)("add", "-A")

    def read(self, text, name="tasks.md", workdir=".", **saving):
        self.write({name: text}, **saving)
        return read_task_list(self.repo / name, Package(self.repo, self.repo / workdir))


def graph(found):
    """Each task is written as its id, with its needs after a colon."""
    return " ".join(f"{t.id}:{','.join(t.needs)}".rstrip(":") for t in found.tasks)
