"""`UserError` and helpers for formatting messages."""

import re
from collections.abc import Iterable

_TOKEN = re.compile(r"[^\W_]+|[+<>=]|-(?![^\W_])")
"""A word, or a sign that carries meaning, as in `ER+`, `ER-` and `<65`."""
_MIN_TOKEN_LENGTH = 4
_LONG_TOKEN_LENGTH = 7
_VOWELS = frozenset("aeiouy")


class UserError(ValueError):
    """An error in the user's input. The message names the file or key, the cause and the fix."""


class UnscorableError(UserError):
    """A valid table whose features, values or scale a particular model cannot score."""


def format_examples(names: Iterable[object], limit: int = 5) -> str:
    """Return the first `limit` of `names`, quoted, and the count of the remainder."""
    names = list(names)
    quoted = ", ".join(f"'{name}'" for name in names[:limit])
    return quoted if len(names) <= limit else f"{quoted} and {len(names) - limit:,} more"


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` followed by the singular or plural of `noun`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the name that `name` misspells, or else lists `valid_names`.

    Similarity is not enough, because users accept suggestions: `age` and `stage`, `male` and
    `female`, and `IL6` and `IL8` are similar, and mean different things.
    """
    tokens = _TOKEN.findall(name)
    tokens_by_name = {option: _TOKEN.findall(option) for option in valid_names}
    if not tokens_by_name:
        return "There are none."
    matches = [option for option, other in tokens_by_name.items() if _is_misspelling(tokens, other)]
    if len(matches) == 1:
        return f"Did you mean '{matches[0]}'?"
    folded_tokens = set(map(str.casefold, tokens))

    def get_sort_key(option: str) -> tuple[bool, int]:
        common_tokens = folded_tokens.intersection(map(str.casefold, tokens_by_name[option]))
        return option not in matches, -len(common_tokens)

    return f"Valid names: {format_examples(sorted(tokens_by_name, key=get_sort_key), 20)}."


def _is_misspelling(tokens: list[str], valid_tokens: list[str]) -> bool:
    """Return True if the names differ only in case and separators, or by one typing error."""
    if "".join(tokens).casefold() == "".join(valid_tokens).casefold():
        return True
    if len(tokens) != len(valid_tokens):
        return False
    pairs = zip(tokens, valid_tokens, strict=True)
    differing_pairs = [pair for pair in pairs if pair[0].casefold() != pair[1].casefold()]
    return len(differing_pairs) == 1 and _is_typing_error(*differing_pairs[0])


def _is_typing_error(token: str, valid_token: str) -> bool:
    """Return True if one letter after the first is omitted, added, transposed or replaced."""
    length = max(len(token), len(valid_token))
    # In a number, an abbreviation or a gene symbol, every character carries meaning.
    is_symbol = length < _LONG_TOKEN_LENGTH and not valid_token[1:].islower()
    if length < _MIN_TOKEN_LENGTH or is_symbol or not (token + valid_token).isalpha():
        return False
    shorter, longer = sorted((token.casefold(), valid_token.casefold()), key=len)
    index = 0
    while index < len(shorter) and shorter[index] == longer[index]:
        index += 1
    if index == 0:
        return False
    if len(shorter) < len(longer):
        return shorter[index:] == longer[index + 1 :]
    if shorter[index : index + 2] == longer[index : index + 2][::-1]:
        return shorter[index + 2 :] == longer[index + 2 :]
    if shorter[index + 1 :] != longer[index + 1 :]:
        return False
    # Another consonant often turns a short word into another word: `stage` and `state`.
    is_vowel = {shorter[index], longer[index]} <= _VOWELS
    is_doubled = shorter[index - 1] in (shorter[index], longer[index])
    return length >= _LONG_TOKEN_LENGTH or is_vowel or is_doubled
