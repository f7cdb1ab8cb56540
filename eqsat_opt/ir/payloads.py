"""Sets a model's weights aside while its text is worked on, so that no step has to search or copy them."""

import re
from collections.abc import Mapping

_LEAST_CHARACTERS = 1 << 16
_LEAST = f"{{{_LEAST_CHARACTERS},}}"
# No input holds a NUL, so no input holds a stand-in.
_FORMS = {
    re.compile(rf'dense<"0x[0-9A-Fa-f]{_LEAST}+">'): 'dense<"\0{}">',
    re.compile(rf'"0x[0-9A-Fa-f]{_LEAST}+"'): '"\0{}"',
    re.compile(rf"dense<\[(?!\[{{64}})[-+.,()\[\]\w \t\n]{_LEAST}+>", re.ASCII): "dense<[\0{}]>",
}
_STAND_IN = re.compile(r'(dense<"\0\d+">|"\0\d+"|dense<\[\0\d+\]>)')


def abridged(text: str) -> tuple[str, dict[str, str]]:
    """`text` with a stand-in for each large constant, and what each stands for. Lines keep their numbers."""
    stand_ins: dict[str, str] = {}
    for pattern, form in _FORMS.items():

        def stand_in(match: re.Match[str], form: str = form) -> str:
            payload = match[0]
            if payload.count("[") != payload.count("]") or payload.count("(") != payload.count(")"):
                return payload
            breaks = payload.count("\n")
            payload = " ".join(payload.split()) if breaks else payload
            return stand_ins.setdefault(payload, form.format(len(stand_ins))) + "\n" * breaks

        text = pattern.sub(stand_in, text)
    return text, {name: payload for payload, name in stand_ins.items()}


def restored(text: str, payloads: Mapping[str, str]) -> str:
    if not payloads or "\0" not in text:
        return text
    return payloads.get(text) or _STAND_IN.sub(lambda match: payloads[match[0]], text)
