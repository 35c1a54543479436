import argparse
from pathlib import Path

from wordstats.counts import most_common
from wordstats.table import table
from wordstats.words import words

parser = argparse.ArgumentParser("wordstats")
parser.add_argument("file", type=Path)
parser.add_argument("--top", type=int, default=10)
options = parser.parse_args()
print(table(most_common(words(options.file.read_text(encoding="utf-8")), options.top)))
