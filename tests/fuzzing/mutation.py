"""Small changes to a text, word by word, which mostly leave it nearly right."""

import re

_WORD = re.compile(r'"[^"\n]{0,60}"|-?\d+|[%#!@^:]?[A-Za-z_$][\w$.\-]*|%\d+|\s+|.', re.DOTALL)
_NUMBERS = (
    "0",
    "1",
    "2",
    "3",
    "-1",
    "-2",
    "7",
    "64",
    "?",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "9" * 400,
)


def _class_of(word):
    return (
        "number"
        if word[-1].isdigit() and word[0] in "-0123456789"
        else (word[0] if not word[0].isalpha() else "", "." in word)
    )


def mutated(text, rng):
    words = _WORD.findall(text) or [" "]
    solid = [at for at, word in enumerate(words) if word[-1].isalnum() or word[-1] == '"'] or [0]
    at = rng.choice(solid)
    match rng.randrange(10):
        case 0 | 1 | 2:
            numbers = [place for place in solid if _class_of(words[place]) == "number"]
            words[rng.choice(numbers or solid)] = rng.choice(_NUMBERS)
        case 3 | 4 | 5:
            words[at] = rng.choice([word for word in words if _class_of(word) == _class_of(words[at])])
        case 6:
            del words[at : at + rng.choice([1, 2, 3, 3, 6])]
        case 7:
            words[at:at] = words[at : at + rng.choice([1, 2, 3, 3, 6])]
        case 8:
            # Every use of a word changes, so that the text still agrees with itself.
            old, new = (
                words[at],
                rng.choice([word for word in (*words, *_NUMBERS) if _class_of(word) == _class_of(words[at])]),
            )
            words = [new if word == old else word for word in words]
        case 9:
            lines = text.split("\n")
            line = lines.pop(rng.randrange(len(lines)))
            lines[(place := rng.randrange(len(lines) + 1)) : place] = [line] * rng.randrange(3)
            return "\n".join(lines)
    return "".join(words)
