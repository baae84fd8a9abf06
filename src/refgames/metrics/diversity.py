"""The words of a text in any script, and how varied they are.

Words are found with Unicode's classes of letters, so a vowel sign stays with its word, and "well-fed" is one word.
Chinese and Thai put no spaces between words, and only a dictionary could find them. There each letter counts as a word.
"""

import math
from collections.abc import Hashable, Iterable, Sequence

import regex

# Unicode's rules for word boundaries (annex 29) put letters into classes. Those of scripts without spaces, such as
# Chinese and Thai, are "Other", and each stands alone. Unlike in those rules, a hyphen joins and a full stop parts.
_ALONE = r"[\p{L}&&\p{Word_Break=Other}]"
_KATAKANA = r"\p{Word_Break=Katakana}"
_SIGNS = r"[\p{Word_Break=Extend}\p{Word_Break=ZWJ}\N{SOFT HYPHEN}\N{HEBREW PUNCTUATION GERESH}]*"
_RUN = rf"(?:[[\p{{L}}\p{{N}}_]--{_ALONE}--{_KATAKANA}]{_SIGNS})+"
_WORD = regex.compile(rf"{_RUN}(?:['’-]{_RUN})*|(?:{_KATAKANA}{_SIGNS})+|{_ALONE}{_SIGNS}", regex.VERSION1)
_UNSPACED = regex.compile(rf"{_ALONE}|{_KATAKANA}", regex.VERSION1)


def distinct_ngrams(utterances: Iterable[str | Sequence[Hashable]], n: int) -> tuple[int, float]:
    """The number of distinct word n-grams, and that number over the number of words.

    An utterance is a sequence of words, or a string, which is split at white space, or at each letter in a script
    without spaces. No n-gram spans two of them.

    >>> distinct_ngrams(["a red dog", "a red cat"], 2)
    (3, 0.5)
    """
    if n < 1:
        raise ValueError(f"n must be at least 1, not {n}")
    if isinstance(utterances, str):
        raise ValueError("expected several utterances, not one string")
    sequences = [tuple(parted(each) if isinstance(each, str) else each) for each in utterances]
    count = len({words[start : start + n] for words in sequences for start in range(len(words) - n + 1)})
    total = sum(map(len, sequences))
    return count, count / total if total else math.nan


def words(text: str) -> list[str]:
    """
    >>> words("A man's dog , well-fed .")
    ['a', "man's", 'dog', 'well-fed']
    """
    return list(_WORD.findall(text.casefold()))


def parted(text: str) -> list[str]:
    """At white space, and further only in a script without spaces.

    >>> parted("A dog. 小狗")
    ['A', 'dog.', '小', '狗']
    """
    return [word for piece in text.split() for word in (words(piece) if _UNSPACED.search(piece) else [piece])]
