"""The words of a caption, in any script."""

import regex

# Unicode's rules for word boundaries (annex 29) put letters into classes. Those of scripts without spaces, such as
# Chinese and Thai, are "Other", and each stands alone. Unlike in those rules, a hyphen joins and a full stop parts.
_ALONE = r"[\p{L}&&\p{Word_Break=Other}]"
_KATAKANA = r"\p{Word_Break=Katakana}"
_SIGNS = r"[\p{Word_Break=Extend}\p{Word_Break=ZWJ}\N{SOFT HYPHEN}\N{HEBREW PUNCTUATION GERESH}]*"
_RUN = rf"(?:[[\p{{L}}\p{{N}}_]--{_ALONE}--{_KATAKANA}]{_SIGNS})+"
_WORD = regex.compile(rf"{_RUN}(?:['’-]{_RUN})*|(?:{_KATAKANA}{_SIGNS})+|{_ALONE}{_SIGNS}", regex.VERSION1)
_UNSPACED = regex.compile(rf"{_ALONE}|{_KATAKANA}", regex.VERSION1)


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
