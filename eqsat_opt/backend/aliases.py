"""The last step of printing: aliases, memref layouts and memory spaces, as mlir-opt prints them."""

import re

from eqsat_opt.ir.affine import AffineMap
from eqsat_opt.ir.operations import Module
from eqsat_opt.ir.payloads import restored
from eqsat_opt.ir.syntax import AFFINE, ALIAS, STRING, group_end, split_list

_MEMREF = re.compile(rf"{STRING}|(?:(?<![\w$.!#%@])|(?<=[\d?*]x))(memref ?)<", re.ASCII)
_REFERENCE = re.compile(rf"{STRING}|({ALIAS}|(?<![\w$]){AFFINE})", re.ASCII)


def with_aliases(module: Module, body: str) -> str:
    """`body` with one alias for each distinct map and set, under the aliases that it uses."""
    aliases = _Aliases(module)
    body = aliases.rewrite(body)
    kept = {}
    while aliases.unvisited:
        name = aliases.unvisited.pop()
        kept[name] = aliases.rewrite(module.aliases[name])
    definitions = [
        *((name, text) for names in aliases.affine.values() for text, name in names.items()),
        *((name, kept[name]) for name in module.aliases if name in kept),
    ]
    header = "".join(f"{name} = {text}\n" for name, text in definitions)
    sections = (part for section in module.metadata for part in ("\n", section, "\n"))
    return "".join([restored(header + body, module.source.payloads), *sections])


class _Aliases:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.affine: dict[str, dict[str, str]] = {"map": {}, "set": {}}
        self.next_number = {"map": 0, "set": 0}
        self.used: set[str] = set()
        self.unvisited: list[str] = []

    def rewrite(self, text: str) -> str:
        text = self._with_plain_memrefs(text) if "memref" in text else text
        may_refer = self.module.aliases or self.module.affine or "affine_" in text
        return _REFERENCE.sub(self._reference, text) if may_refer else text

    def _reference(self, match: re.Match[str]) -> str:
        spelling = match[1]
        if spelling in self.module.aliases:
            if spelling not in self.used:
                self.used.add(spelling)
                self.unvisited.append(spelling)
        elif spelling in self.module.affine or (spelling or "").startswith("affine_"):
            return self._affine_alias(str(self.module.affine.get(spelling, spelling)))
        return match[0]

    def _affine_alias(self, text: str) -> str:
        kind = "map" if text.startswith("affine_map") else "set"
        while text not in self.affine[kind]:
            name = f"#{kind}{self.next_number[kind] or ''}"
            self.next_number[kind] += 1
            if name not in self.module.aliases:
                self.affine[kind][text] = name
        return self.affine[kind][text]

    def _with_plain_memrefs(self, text: str) -> str:
        """Drops identity layouts and the default memory space."""
        pieces = []
        copied = position = 0
        while match := _MEMREF.search(text, position):
            position = match.end()
            if match[1]:
                end = group_end(text, position - 1) - 1
                shape, *options = split_list(text[position:end]) or [""]
                options = [re.sub(r"^(\d+) ?: ?i64$", r"\1", option) for option in options]
                kept = [
                    self._with_plain_memrefs(shape),
                    *(item for item in options if not self._is_default(item)),
                ]
                pieces += [text[copied:position], ", ".join(kept)]
                copied = position = end
        return "".join(pieces) + text[copied:]

    def _is_default(self, option: str) -> bool:
        layout = self.module.affine.get(option)
        if isinstance(layout, AffineMap):
            return layout.is_identity
        return re.fullmatch(r"0(?: ?: ?\w+)?", self.module.aliases.get(option, option)) is not None
