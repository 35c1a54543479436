from orchestrator.agents.instructions import instructions_for, skills
from orchestrator.agents.registry import kind_named


def test_an_agent_gets_its_own_instructions_once_and_otherwise_anothers(tmp_path):
    def given(kind):
        found = instructions_for(kind_named(kind), tmp_path)
        return found and found.text

    (tmp_path / "CLAUDE.md").write_bytes(b"\xef\xbb\xbffor claude\r\n")
    assert [given(k) for k in ("claude", "codex", "gemini")] == [None, "for claude", "for claude"]
    (tmp_path / "AGENTS.md").write_text("for all")
    (tmp_path / "GEMINI.md").write_text("for gemini")
    assert [given(k) for k in ("codex", "gemini", "opencode")] == [None, "for gemini", "for all"]


def test_a_link_out_of_the_worktree_is_not_followed(tmp_path):
    (tmp_path / "key").write_text("---\ndescription: secret\n---\n")
    (skill := tmp_path / "lane/.agents/skills/a").mkdir(parents=True)
    for link in (skill / "SKILL.md", tmp_path / "lane/AGENTS.md"):
        link.symlink_to(tmp_path / "key")
    assert instructions_for(kind_named("gemini"), tmp_path / "lane") is None
    assert skills(tmp_path / "lane") == []


def test_a_skill_is_listed_once_with_its_description(tmp_path):
    (skill := tmp_path / ".agents/skills/a").mkdir(parents=True)
    (skill / "SKILL.md").write_text(
        "---\r\nname: a\r\ndescription: >-\r\n  Two\r\n  lines\r\n---\r\n"
    )
    (tmp_path / ".claude").symlink_to(".agents")
    assert skills(tmp_path) == [(".agents/skills/a/SKILL.md", "Two lines")]
