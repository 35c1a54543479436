import gc
import os
import signal

import pytest

from tests.support import preloaded

# Children inherit that `nohup` or `&` ignores these, but not a handler that does nothing.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

# For whatever gets this process's own variables. A `Project` sets it too.
os.environ["NO_DESKTOP_NOTIFY"] = "1"


def pytest_addoption(parser):
    parser.addoption("--installed", action="store_true", help="start every command as its script")
    parser.addoption("--soak", action="store_true", help="run only the tests marked `soak`")
    parser.addoption("--quick", action="store_true", help="leave out the tests marked `full`")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if config.option.quick and item.get_closest_marker("full"):
            return False
        return bool(item.get_closest_marker("soak")) == config.option.soak

    config.hook.pytest_deselected(items=[each for each in items if not is_wanted(each)])
    items[:] = filter(is_wanted, items)


def pytest_collection_finish():
    # Otherwise a tenth of the time goes into searching the collected tests for garbage.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _preloaded_commands(request):
    if not request.config.getoption("--installed"):
        preloaded.enable()


@pytest.fixture
def family(new_project):
    """A parent with a task for each child."""

    def make(*names, tasks=(), **settings):
        parent, children = new_project("hub"), [new_project(name) for name in names]
        own = [{"id": name, "gates": f'test "$SWARMLEAD_PIN_{name.upper()}"'} for name in names]
        listed = [{"task": name, "repo": f"../{name}"} for name in names]
        parent.write([*own, *tasks], children=listed, **settings)
        return parent, *children

    return make
