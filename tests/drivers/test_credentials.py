import pytest

from orchestrator.agents.credentials import login_places, own_login_places, without_credentials


@pytest.mark.parametrize(
    "name",
    [
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        "CLAUDECODE",
        "CLAUDE_CONFIG_DIR",
        "CLAUDE_CODE_USE_BEDROCK",
        "AWS_BEARER_TOKEN_BEDROCK",
        "CODEX_HOME",
        "OPENAI_API_KEY",
        "AZURE_OPENAI_API_KEY_WORK",
        "ZAI_CODING_API_KEY_W1",
        "XAI_API_KEY",
        "AGENTKIT_ACTIVE_ACCOUNT",
        "AGENTKIT_DEFAULT_PROFILE_CODEX",
        "AGENTKIT_PROFILE",
        "OTHER_ACCOUNTS_KEY",
    ],
)
def test_what_could_choose_a_payer_is_dropped(name):
    assert without_credentials({name: "x", "TERM": "y"}, ["OTHER_ACCOUNTS_KEY"]) == {"TERM": "y"}


def test_what_ak_and_the_project_need_is_kept():
    names = ["AGENTKIT_PROFILES_DIR", "AGENTKIT_PERMISSIONS", "DATABASE_URL", "HTTPS_PROXY"]
    assert list(without_credentials(dict.fromkeys(names, "x"), [])) == names


def test_one_accounts_own_home_does_not_leave_the_others_without():
    env = {"HOME": "/home/dev", "PATH": "/bin"}
    assert without_credentials(env, ["HOME", "PATH"]) == env


def test_a_lead_inside_an_ak_profile_does_not_pass_it_on():
    moved = {"HOME": "/profiles/cursor/w", "AGENTKIT_REAL_HOME": "/home/dev"}
    assert without_credentials(moved, []) == {"HOME": "/home/dev"}
    opencode = {"AGENTKIT_ACTIVE_PROFILE": "opencode/w", "XDG_DATA_HOME": "/profiles/opencode/w"}
    assert without_credentials(opencode, []) == {}
    cursor = {"AGENTKIT_ACTIVE_PROFILE": "cursor/w", "CURSOR_CONFIG_DIR": "/profiles/cursor/w"}
    assert without_credentials(cursor, []) == {}


def test_aks_profiles_move_with_its_installation(tmp_path):
    assert tmp_path / "profiles" in login_places({"HOME": "/none", "AGENTKIT_HOME": str(tmp_path)})


def test_an_account_needs_only_its_own_login(tmp_path):
    for name in (".claude-work", ".pipx", ".codex2"):
        (tmp_path / name).mkdir()
    env = {"HOME": str(tmp_path), "CODEX_HOME": str(tmp_path / "moved")}
    names = {str(path.relative_to(tmp_path)) for path in login_places(env)}
    assert {".claude", ".claude-work", ".codex", ".codex2", "moved", ".config/agentkit/env"} < names
    assert ".pipx" not in names
    assert own_login_places("codex", env) == [tmp_path / "moved"]
    assert own_login_places("local", env) == []
