def table(rows: list[tuple[str, int]]) -> str:
    left = max((len(word) for word, _ in rows), default=0)
    right = max((len(str(count)) for _, count in rows), default=0)
    return "\n".join(f"{word:<{left}} {count:>{right}}" for word, count in rows)
