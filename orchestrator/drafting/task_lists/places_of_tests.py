"""Says where the tests of a source file go, so that a task may add those that prove it."""

import glob
import posixpath
import re
from collections import Counter

from orchestrator.drafting.task_lists.mentions import is_test

_NO_CODE = re.compile(
    r".*\.(?:mdx?|rst|txt|jsonc?|ya?ml|toml|ini|cfg|conf|xml|csv|properties|html|s?css|svg|png|sql"
    r"|prisma|example|config\.\w+)|(?:.*/)?(?:\.[^/]*|[A-Z]\w+file|__init__\.py)|(?:.*/)?docs?/.*"
)
_TEST_NAME = re.compile(r"(test_|)(.+?)(_test|_spec|\.test|\.spec|Tests?|)\.(\w+)")
_SCRIPTS = re.compile(r"[cm]?[jt]sx?|vue|svelte")
# What stands before and after a file's name in that of its test, and the folder for that test.
_USUAL = {
    "py": ("test_", "", "tests"),
    "js": ("", ".test", None),
    "rb": ("", "_spec", "spec"),
    "php": ("", "Test", "tests"),
    "dart": ("", "_test", "test"),
}
_FOLDERS_COMPARED = 200


class PlacesOfTests:
    def __init__(self) -> None:
        self._seen: set[str] = set()
        # For each language, how many tests have each folder and form of name.
        self._habits: dict[str, Counter[tuple[str, str, str]]] = {}
        self._by_subject: dict[tuple[str, str], list[tuple[str, str, str]]] = {}

    def add(self, path: str) -> None:
        folder, name = posixpath.split(path)
        parts = path not in self._seen and is_test(path) and _TEST_NAME.fullmatch(name)
        if parts and (parts[1] or parts[3]):
            self._seen.add(path)
            language, habit = _language(parts[4]), (folder, parts[1], parts[3])
            habits = self._habits.setdefault(language, Counter())
            habits[habit] += 1
            self._by_subject.setdefault((language, parts[2]), []).append(habit)

    def for_code(self, path: str, *, is_new: bool) -> list[str] | None:
        """Return patterns for the tests of a file, or None if their place is not known.

        They are patterns because `touches` that name a test itself allow a task to weaken it.
        """
        if _NO_CODE.fullmatch(path):
            return []
        folder, name = posixpath.split(path)
        subject, _, suffix = name.rpartition(".")
        language = _language(suffix)
        if "*" in path or not subject:
            return None
        if language == "rs":
            # Its tests are in it. A new module also needs a line in its parent.
            return None if is_new else []
        if language == "go":
            habit = (folder, "", "_test")
        elif language in ("java", "kt", "scala") and "src/main/" in path:
            habit = (folder.replace("src/main/", "src/test/", 1), "", "Test")
        elif found := self._habit(language, folder, subject):
            habit = found
        else:
            return None
        place, before, after = habit
        return [f"{glob.escape(posixpath.join(place, before + subject + after))}.*"]

    def _habit(self, language: str, folder: str, subject: str) -> tuple[str, str, str] | None:
        """Follow the file's own test, or else the nearest tests, or else the language's custom."""
        package = _package(folder)
        area = folder.partition("/")[0] if package is None else package
        habits = self._habits.get(language, Counter())
        own = self._by_subject.get((language, subject), [])[:_FOLDERS_COMPARED]
        others = [each for each, _ in zip(habits, range(_FOLDERS_COMPARED), strict=False)]

        def nearness(habit: tuple[str, str, str]) -> tuple[int, bool, int]:
            shared = posixpath.commonpath([habit[0], folder])
            return len(shared), "unit" in habit[0].lower(), habits[habit]

        for known in (own, others):
            # The tests of another package are no model.
            near = [each for each in known if _serves(each[0], area)]
            if near:
                place, before, after = max(near, key=nearness)
                if place.endswith("__tests__") and known is others:
                    return posixpath.join(folder, "__tests__"), before, after
                is_beside = known is others and not is_test(f"{place}/x")
                return folder if is_beside else place, before, after
        if language not in _USUAL:
            return None
        before, after, usual = _USUAL[language]
        return posixpath.join(package or "", usual) if usual else folder, before, after


def _language(suffix: str) -> str:
    return "js" if _SCRIPTS.fullmatch(suffix) else suffix


def _package(folder: str) -> str | None:
    """Return the folder that holds the `src`, or else the `lib` or `app`, that this one is in."""
    parts = folder.split("/")
    name = next((each for each in ("src", "lib", "app") if each in parts), None)
    return name and "/".join(parts[: parts.index(name)])


def _serves(tests: str, area: str) -> bool:
    """Return whether a folder has the quick tests of the code in `area`."""
    is_at_root = tests.partition("/")[0] in ("test", "tests", "spec", "__tests__")
    return "e2e" not in tests and (not area or is_at_root or f"{tests}/".startswith(f"{area}/"))
