"""Translates an attempt's grants into the settings of a Codex thread."""

from orchestrator.agents import grants
from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.fields import Json

SANDBOX_NOTE = (
    "\n\nNobody is here to approve anything: every request to leave the sandbox is declined. "
    "Git's own files are read-only, so leave your changes uncommitted.\n"
)

# How to say no to each request that takes a no. Any other request gets an error.
REFUSALS: dict[str, Json] = {
    "item/commandExecution/requestApproval": {"decision": "decline"},
    "item/fileChange/requestApproval": {"decision": "decline"},
    "item/permissions/requestApproval": {"permissions": {}, "scope": "turn"},
    "mcpServer/elicitation/request": {"action": "decline"},
}


def thread_settings(setup: AgentSetup) -> Json:
    """These name no `cwd`: given one, Codex writes trust for it into the user's config.toml."""
    config: Json = {
        # A login shell may reset PATH, and lose `swarmlead` and the project's tools.
        "allow_login_shell": False,
        # The user's policy may drop inherited variables; the lane's commands need these.
        **{
            f"shell_environment_policy.set.{name}": value
            for name, value in setup.env.items()
            if name.startswith("SWARMLEAD_")
        },
    }
    if setup.bypass:
        return {"sandbox": "danger-full-access", "approvalPolicy": "never", "config": config}
    config["sandbox_workspace_write.writable_roots"] = grants.writable_folders(setup)
    config["sandbox_workspace_write.network_access"] = setup.network
    if not setup.network:
        config["web_search"] = "disabled"
    return {
        "sandbox": "workspace-write",
        # Under "never" Codex refuses by itself and no event tells of it.
        "approvalPolicy": "on-request",
        # The alternative is a model that grants requests.
        "approvalsReviewer": "user",
        "config": config,
    }
