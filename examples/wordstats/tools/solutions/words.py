import string


def normalise(word: str) -> str:
    return word.strip(string.punctuation).casefold()


def words(text: str) -> list[str]:
    return [word for word in map(normalise, text.split()) if word]
