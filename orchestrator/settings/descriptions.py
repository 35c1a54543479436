"""Describes each key of `swarm.toml` in one line, for the schema and for docs/settings.md."""

from capacity import Account
from orchestrator.agents.registry import BUILT_IN, kind_named

# How messages name the built-in agents, and those whose login takes only one lane.
AGENT_CHOICES = ", ".join(f'"{name}"' for name in BUILT_IN[:-1]) + f' or "{BUILT_IN[-1]}"'
ONE_LANE_AGENTS = " or ".join(
    kind_named(name).title for name in BUILT_IN if Account(name, "default").exclusive
)
DURATION = 'Seconds, or text such as "30m".'

MEANINGS = {
    "Settings": {
        "name": "Up to five words joined by _ or -. The work lands on swarm/<name>.",
        "goal": "Heads every brief.",
        "plan": "The folder of an existing DWP plan, in place of name, goal, tasks and limits.",
        "max_lanes": "Agents at once.",
        "max_gates": "Landings at once. By default max_lanes, but at most 4 for each core.",
        "max_attempts": "Failures before a task is escalated. A handoff, pause or outage is none.",
        "base": "The branch, tag or commit that the plan starts from. By default, HEAD.",
        "workdir": "The folder in which your commands run, for a package of a monorepo.",
        "test": "The command that guards every landing, or false. By default, what init finds.",
        "exempt": "Paths that may land with secrets, conflict markers or stray files.",
        "shared": "Files that any task may add to. Unset, lock files are no overlap either.",
        "scope": "Further paths that the lead may grant to a lane that asks.",
        "keep_out": "Paths that no lane may change, whatever its touches.",
        "install": "A command that installs dependencies, when their files change.",
        "setup": "A command that prepares a checkout for each attempt or check.",
        "teardown": "A command that undoes setup, also after a crash. A failure is a warning.",
        "on_event": "A command to run on escalations, parking and completion.",
        "copy": "Untracked paths that each checkout needs. They are never committed.",
        "keep": "Build output that may stay between checks, as its tool tracks its inputs.",
        "min_free_gb": "With less free disk, the plan waits.",
        "retry_delay": f"The wait after a first failure. It doubles up to 15 minutes. {DURATION}",
        "handoff_grace": (
            f"An agent's time to reach a safe point; 10 s at most for a command agent. {DURATION}"
        ),
        "stall_timeout": f"An agent that is silent for this long fails. {DURATION}",
        "gate_timeout": f"The limit for each gate and other command. {DURATION}",
        "checkpoint_interval": f"How often a running lane's work is saved. {DURATION}",
        "sync_interval": f"How often the base branch is merged in. {DURATION}",
        "horizon": f"A longer wait for capacity is escalated. {DURATION}",
        "keep_awake": "Keeps the machine from sleeping while the plan runs.",
        "notify": "Notifies your desktop when the plan is done or needs you.",
        "lead": "The lead's own account. At low it names a successor, and at critical hands over.",
        "limits": "Totals that stop the swarm once passed.",
        "review": 'Who reviews: a command, "lane", a table or false. By default, a lane that can.',
        "sandbox": "What the repository's code may reach, or false for no sandbox.",
        "finish": "What to publish when the plan is done.",
        "hosts": "How several machines share the plan.",
        "children": "Tasks whose work is a plan in another repository.",
        "agents": "Your own agents, and settings for the built-in ones.",
        "prices": "US dollars for a million tokens, by model or agent.",
        "accounts": "The logins that lanes may use. No other is used.",
        "tasks": "The work.",
    },
    "AgentSettings": {
        "command": "The program and its arguments.",
        "acp": "The program and arguments of an agent that speaks the Agent Client Protocol.",
        "model": "The model of a built-in or ACP agent.",
        "retry_models": "Models from weakest to strongest. Each failure moves a task up by one.",
        "allow": "Further folders or tools that a built-in or ACP agent may use.",
        "network": "Lets a built-in or ACP agent use the network.",
        "permissions": "bypass turns the agent's own permission checks off.",
    },
    "PriceSettings": {
        "input": "The price of input.",
        "cached": "The price of cached input, if it differs.",
        "output": "The price of output, reasoning included.",
    },
    "AccountSettings": {
        "agent": f"{', '.join(BUILT_IN)}, another kind that ak knows, or a name under [agents].",
        "profile": "The account's name, and its profile in ak.",
        "lanes": f"Lanes that may share it. A {ONE_LANE_AGENTS} login takes one.",
        "transport": "interactive runs its lanes in Herdr panes.",
        "host": "The one machine that offers it. By default, any.",
        "env": "Variables for this account's lanes alone. ~ and ${NAME} are expanded.",
    },
    "TaskSettings": {
        "id": "Lower-case letters, digits and hyphens. Commands take x or T-x.",
        "title": "Also the subject of its commit. By default, the id.",
        "brief": "What to build, at any length.",
        "needs": "Tasks that must land first.",
        "touches": "Paths or patterns that it may change. By default, everything.",
        "gates": "Commands that must exit with 0 on the merged tree. Required without test.",
        "agent": "Use only this agent's accounts.",
        "model": "Its model, or a table with one for each agent.",
        "transport": "In place of its account's.",
        "must_fail_first": "The gates that must fail without the change, or true for all.",
        "may_change_nothing": "Lets it land with no change.",
        "edge_cases": "Cases that its brief tells the agent to handle.",
        "compare": "Numbers that may not get worse.",
        "locks": "Tasks with a lock in common never run or land at the same time.",
        "protocol_change": "Only another vendor's agent may review it.",
    },
    "Comparison": {
        "command": "A command that prints the number.",
        "name": "What to call the number.",
        "better": "Which way is an improvement.",
        "tolerance": 'How much worse it may get: a number, or a share such as "5%".',
    },
    "LeadSettings": {
        "account": '"profile", "agent@profile", or "self" to ask ak. No lane gets it.',
        "patience": f"How long a standby waits for a lead that is an agent. {DURATION}",
    },
    "LimitSettings": {
        "spend_usd": "The cost. An agent that estimates none needs [prices].",
        "tokens": "The tokens, cached input included.",
    },
    "ReviewSettings": {
        "enabled": "false lets work land and be tagged unreviewed.",
        "command": "A command that reviews the change.",
        "env": "Variables that the command keeps, although they hold credentials.",
        "lane": "Lets any agent of the pool review, a command agent too.",
        "agent": "Review in a lane, on this agent's accounts.",
    },
    "SandboxSettings": {
        "enabled": "false runs everything with your own rights.",
        "allow": "Further paths that commands may read and write.",
        "env": "Variables that commands keep, although their names say secret.",
        "network": "false leaves setup and the gates only loopback.",
    },
    "FinishSettings": {
        "push": "Push the plan's branch.",
        "tag": "A tag for the finished branch.",
        "pull_request": "Push, and open a pull request with gh.",
        "remote": "The remote to push to.",
        "into": "The branch that the pull request is for.",
        "rounds": "How often a lane may try to mend the pull request's checks.",
        "poll": f"How often the pull request is looked at. {DURATION}",
        "patience": f"A longer wait for its checks is escalated. {DURATION}",
    },
    "HostSettings": {
        "remote": "The git remote that has the plan's branch.",
        "lease": f"A host that is silent this long loses its attempts. {DURATION}",
    },
    "ChildSettings": {
        "task": "The task that the child plan does.",
        "repo": "The repository with the child's swarm.toml.",
    },
}
