"""Finds the paths in a task's text, and judges by the words before each if it is to be changed."""

import re
from typing import Literal, NamedTuple

from orchestrator.evidence.check_files import CheckFiles

Use = Literal["write", "read", "unclear"]

_WORD = re.compile(r"[A-Za-z0-9_.@$+*~/\\\[\](){}<>:…-]+")
_FILE = re.compile(
    r".*[^/]\.(?:py|pyi|[cm]?[jt]sx?|vue|svelte|astro|go|rs|rb|java|kts?|scala|swift|cs|fs|c|h|cc"
    r"|[ch]pp|php|dart|exs?|lua|sh|ps1|sql|prisma|proto|graphql|tf|html|s?css|mdx?|rst|txt|jsonc?"
    r"|ya?ml|toml|ini|cfg|conf|xml|csv|gradle|properties|csproj|lock|svg|png|example)"
    r"|(?:.*/)?(?:Makefile|Dockerfile|Gemfile|go\.mod|\.env[\w.]*|\.\w+(?:ignore|rc|config))"
)
# Names such as Node.js.
_PRODUCT = re.compile(r"(?i:(?:\w+/)?(?:node|next|nuxt|nest|vue|react|express|chart|three|d3)\.js)")
_FILLER = r"(?:(?:the|an?|new|existing|file|folder|directory|module) )*$"
_READS = re.compile(
    r"\b(?:per|see|read|consult|study|from|using|uses?|via|like|follow(?:s|ing)?|mirror(?:s|ing)?"
    r"|match(?:es|ing)?|against|with|by|imports?|run|running|reuse|cf|ref|references?|source|than"
    r"|(?:based|modell?ed) on|(?:according|similar|refer|compared?) to|as(?: in)?|tests? (?:for|of)"
    r"|(?:defined|described|documented|specified|listed|shown|found|done|used) (?:in|at)"
    r"|(?:patterns?|conventions?|style|approach|example|guidelines) (?:in|of|at)"
    r"|(?:not|never|without) (?:chang|modify|touch|edit)\w*) " + _FILLER
)
_WRITES = re.compile(
    r"\b(?:in|into|to|at|under|inside|within|creates?|add|update|modify|edit|change|write|rewrite"
    r"|implement|extend|refactor|fix|delete|remove|rename|move|replace|configure|files?|paths?) "
    + _FILLER
)
# In such a sentence, what comes after "from" or "with" changes too.
_MOVES = re.compile(r"\b(?:(?:re)?move|delete|drop|extract|split|migrate|export|replace|merge)\b")
_STUDIES = re.compile(r"\W*(?:read|see|study|consult|follow|look|refer|compare)\b(?!.*\band\b)")
_JOINT = re.compile(r"[\s`*'\",+&]*(?:and|or)?[\s`*'\"]*")
_CHECK_FILES = CheckFiles([], ".")


class Mention(NamedTuple):
    path: str
    use: Use


def is_test(path: str) -> bool:
    return _CHECK_FILES.role(path) == "test" or path.endswith("conftest.py")


def mentions_in(text: str) -> list[Mention]:
    found: list[Mention] = []
    # Code in a block has paths of its own, such as those of its imports.
    prose = "\n".join(re.split(r"(?m)^[ \t]*+```.*$", text)[::2])
    for line in prose.split("\n"):
        end = None
        for word in _WORD.finditer(line):
            if path := _path(word[0]):
                # In "a.py and b.py", what holds for the first holds for the second.
                gap = "?" if end is None or word.start() - end > 12 else line[end : word.start()]
                before = line[max(word.start() - 120, 0) : word.start()]
                use = found[-1].use if _JOINT.fullmatch(gap) else _use(before)
                found.append(Mention(path, use))
                end = word.end()
    return list(dict.fromkeys(found))


def _path(word: str) -> str | None:
    if len(word) > 300 or "://" in word:
        return None
    # Of a link, the target counts. Brackets also belong to paths, as in `app/(shop)/[id]/page.tsx`.
    word = word.rpartition("](")[2].replace("\\_", "_").replace("\\", "/").rstrip(".:)]")
    word = re.sub(r"::.*|:[\d:-]*$", "", word.removeprefix("**").removesuffix("**"))
    for opening, closing in ("()", "[]"):
        if word.startswith(opening) and word.count(opening) > word.count(closing):
            word = word[1:]
    word = word.removeprefix("./")
    if _FILE.fullmatch(word):
        return None if _PRODUCT.fullmatch(word) else word
    if word.startswith(".") and _FILE.fullmatch(f"a{word}"):
        # As in "page.html and .css", it stands for files whose names are not given.
        return f"…{word}"
    # Without a slash at its end or a suffix, it may be "read/write" or a route.
    is_path = re.fullmatch(r"[\w.].*/(?:\*+|[^/]*[^/.]\.[a-z]\w{0,9})?", word)
    return word if is_path else None


def _use(before: str) -> Use:
    sentence = re.split(r"[.;] ", before.lower())[-1]
    words = "".join(f"{each} " for each in re.findall(r"[\w']+", sentence)[-8:])
    if _STUDIES.match(sentence):
        return "read"
    if _READS.search(words):
        is_moved = _MOVES.search(sentence) and re.search(r"\b(?:from|with) " + _FILLER, words)
        return "write" if is_moved else "read"
    return "write" if _WRITES.search(words) else "unclear"
