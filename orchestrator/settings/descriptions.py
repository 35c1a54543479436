"""Describes each key of `swarm.toml` in one line, which editors show from the schema."""

from capacity import Account
from orchestrator.agents.registry import BUILT_IN, kind_named

# How messages name the built-in agents, and those whose login takes only one lane.
AGENT_CHOICES = ", ".join(f'"{name}"' for name in BUILT_IN[:-1]) + f' or "{BUILT_IN[-1]}"'
ONE_LANE_AGENTS = " or ".join(
    kind_named(name).title for name in BUILT_IN if Account(name, "default").exclusive
)
_DURATION = 'Seconds, or text such as "30m".'

MEANINGS = {
    "Settings": {
        "name": "The plan's name. The work lands on the branch swarm/<name>.",
        "goal": "Heads every brief.",
        "plan": "The folder of an existing DWP plan, in place of goal, tasks and limits.",
        "max_lanes": "Agents at once.",
        "max_gates": "Landings at once. By default, max_lanes, as far as the machine allows.",
        "max_attempts": "Failures of a task before it is escalated.",
        "base": "The branch, tag or commit that the plan starts from. By default, HEAD.",
        "workdir": "The folder of the repository in which setup and the gates run.",
        "test": "The repository's test command, or false. By default, what init would find.",
        "exempt": "Paths that may land with secrets, conflict markers, or anything else stray.",
        "shared": "Files that any task may add to, such as a changelog. They are no overlap.",
        "scope": "Paths that the lead may grant to a lane that asks, beside all tasks' touches.",
        "keep_out": "Paths that no lane may change, whatever its touches.",
        "install": "A shell command that installs dependencies. It runs when their files change.",
        "setup": "A shell command that prepares a checkout, each time that it is used.",
        "teardown": "A shell command that undoes setup.",
        "on_event": "A command to run on an escalation, on parking and on completion.",
        "copy": "Untracked files or folders that each checkout needs. They are never committed.",
        "keep": "Build output that may stay between checks, as its tool tracks its inputs.",
        "min_free_gb": "With less free disk than this, the plan waits.",
        "retry_delay": f"The wait after a task's first failure, which then doubles. {_DURATION}",
        "handoff_grace": f"How long an agent has to reach a safe point. {_DURATION}",
        "stall_timeout": f"An agent that is silent for this long is ended. {_DURATION}",
        "gate_timeout": f"The limit for each gate, install, setup and teardown. {_DURATION}",
        "checkpoint_interval": f"How often the work of a running lane is saved. {_DURATION}",
        "sync_interval": f"How often the base branch is brought into a long plan. {_DURATION}",
        "horizon": f"A longer wait for capacity is escalated. {_DURATION}",
        "keep_awake": "Keeps the machine from sleeping while the plan runs, where it can.",
        "lead": "The lead's own account.",
        "limits": "Totals that stop the swarm once passed.",
        "review": 'Who reviews each task before it lands: a command, "lane", a table or false.',
        "sandbox": "What the repository's code may reach, or false for no sandbox.",
        "finish": "What to publish when the plan is done.",
        "hosts": "How several machines share the plan, if its store is PostgreSQL.",
        "children": "Tasks whose work is a plan in another repository.",
        "agents": "Your own agents, and settings for the built-in ones.",
        "prices": "US dollars for a million tokens, by the name of a model or of an agent.",
        "accounts": "The logins that lanes may use. No other is used.",
        "tasks": "The work.",
    },
    "AgentSettings": {
        "command": "The program and its arguments. It gets the brief on stdin.",
        "acp": "The program and arguments of an agent that speaks the Agent Client Protocol.",
        "model": "The model of a built-in or ACP agent.",
        "retry_models": "Models from weakest to strongest. Each failure moves a task up by one.",
        "allow": "Further folders or tools that a built-in or ACP agent may use.",
        "network": "Lets a built-in or ACP agent use the network.",
        "permissions": "bypass turns the agent's own permission checks off.",
    },
    "PriceSettings": {
        "input": "The price of input.",
        "cached": "The price of input that is read from the cache. By default, that of input.",
        "output": "The price of output, reasoning included.",
    },
    "AccountSettings": {
        "agent": f"{', '.join(BUILT_IN)}, another kind that ak knows, or a name under [agents].",
        "profile": "The account's name, and its profile in ak.",
        "lanes": f"Lanes that may share it. A {ONE_LANE_AGENTS} login takes one.",
        "transport": "interactive runs its lanes in Herdr panes.",
        "host": "The one machine that offers it. By default, each that has this file.",
        "env": "Variables for this account's lanes alone. ~ and ${NAME} are expanded.",
    },
    "TaskSettings": {
        "id": "Lower-case letters, digits and hyphens.",
        "title": "Also the subject of its commit. By default, the id.",
        "brief": "What to build, at any length.",
        "needs": "Tasks that must land first.",
        "touches": "Paths or patterns that it may change. By default, everything.",
        "gates": "Commands that must all exit with 0 on the merged tree. Optional with a test.",
        "agent": "Use only this agent's accounts.",
        "model": "The model for its lanes, or a table with one for each agent.",
        "transport": "In place of its account's.",
        "must_fail_first": "The gates that must fail without the change, or true for all.",
        "may_change_nothing": "Lets it land with no change.",
        "edge_cases": "Cases that its brief tells the agent to handle.",
        "compare": "Numbers that may not get worse.",
        "locks": "Tasks with a lock in common never run or land at the same time.",
        "protocol_change": "Only another vendor's agent may review it.",
    },
    "Comparison": {
        "command": "A shell command that prints the number.",
        "name": "What to call the number.",
        "better": "Which way is an improvement.",
        "tolerance": 'How much worse it may get: a number, or a share such as "5%".',
    },
    "LeadSettings": {
        "account": '"profile", "agent@profile", or "self" to ask ak. No lane gets it.',
        "patience": f"How long a standby waits for a lead that is an agent. {_DURATION}",
    },
    "LimitSettings": {
        "spend_usd": "The plan's cost. An agent that estimates none needs a price in [prices].",
        "tokens": "The tokens that the agents report, cached input included.",
    },
    "ReviewSettings": {
        "enabled": "false lets work land and be tagged without a review, as review = false does.",
        "command": "A shell command that reviews the change.",
        "env": "Variables that the command keeps, although they hold credentials.",
        "lane": "Has any agent of the pool review the change, a command agent too.",
        "agent": "Review in a lane, on this agent's accounts.",
    },
    "SandboxSettings": {
        "enabled": "false runs everything with your own rights, as sandbox = false does.",
        "allow": "Further files and folders that sandboxed commands may read and write.",
        "env": "Variables that sandboxed commands keep, although their names say secret.",
        "network": "false leaves setup and the gates only loopback.",
    },
    "FinishSettings": {
        "push": "Push the plan's branch.",
        "tag": "A tag for the finished branch.",
        "pull_request": "Push, and open a pull request with gh.",
        "remote": "The remote to push to.",
        "into": "The branch that the pull request is for.",
        "rounds": "How often a lane may try to mend the pull request's checks.",
        "poll": f"How often the pull request is looked at. {_DURATION}",
        "patience": f"A longer wait for its checks is escalated. {_DURATION}",
    },
    "HostSettings": {
        "remote": "The git remote that has the plan's branch.",
        "lease": f"A silent host's attempts are given to others after this long. {_DURATION}",
    },
    "ChildSettings": {
        "task": "The task that the child plan does.",
        "repo": "The repository that holds the child's swarm.toml.",
    },
}
