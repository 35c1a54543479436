from collections import Counter


def most_common(words: list[str], limit: int) -> list[tuple[str, int]]:
    return sorted(Counter(words).items(), key=lambda row: (-row[1], row[0]))[:limit]
