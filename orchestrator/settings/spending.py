"""Says whether the cost of every lane can be counted, as a spend limit needs."""

from collections.abc import Iterator

from orchestrator.settings.model import AccountSettings, Settings


def uncounted_spending(settings: Settings) -> Iterator[str]:
    """Yield each reason why some lane's cost would not count against a spend limit."""
    problems = (each for entry in settings.pool() for each in _uncounted(settings, entry))
    yield from (f"it cannot be enforced, as {problem}" for problem in dict.fromkeys(problems))


def _uncounted(settings: Settings, entry: AccountSettings) -> Iterator[str]:
    name, meters = entry.agent, settings.kind(entry.agent).meters
    tasks = [task for task in settings.tasks if task.agent in (None, name)]
    in_pane = "interactive" in (entry.transport, *(task.transport for task in tasks))
    models = [None, *settings.agent(name).retry_models, *(task.model_for(name) for task in tasks)]
    for model in dict.fromkeys(models):
        price = settings.price(name, model)
        key = name if model is None else f'"{model}"'
        if price is not None and not any(price):
            continue
        if in_pane or "meter_tokens" not in meters:
            who = f"{name} reports no usage{' in a pane' if in_pane else ''}"
            yield f"{who}; if it costs nothing, write {key} = 0 under [prices]"
        elif price is None and "meter_spend" not in meters:
            example = f"{key} = {{ input = 2, cached = 0.2, output = 10 }}"
            yield (
                f"{name} reports tokens and no cost; under [prices], give the dollars that a "
                f"million cost, such as {example}"
            )
