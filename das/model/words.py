"""A product's own names, fitted into English sentences."""

import re

_LONGEST_ABBREVIATION = 2  # such as ea or ed, whose letters are said one by one
_VOWEL_SOUND = re.compile(r"(?!uni|eu|one)[aeiouàâéèêîô]")
_LETTERS_WITH_VOWEL_SOUND = "aefhilmnorsx"


def in_words(name: str) -> str:
    """Write the name of a geolevel or a table as a reader would: "block group", or "EA"."""
    if len(name) <= _LONGEST_ABBREVIATION:
        return name.upper()
    return name.replace("_", " ")


def a(name: str) -> str:
    """Write a name in words, after its indefinite article: "a tract", or "an EA"."""
    words = in_words(name)
    if len(name) <= _LONGEST_ABBREVIATION:
        takes_an = words[0].lower() in _LETTERS_WITH_VOWEL_SOUND
    else:
        takes_an = bool(_VOWEL_SOUND.match(words.lower()))
    return f"an {words}" if takes_an else f"a {words}"
