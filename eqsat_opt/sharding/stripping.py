"""Takes the shardings off ops and signatures, which say nothing in the program of one device."""

import re

from eqsat_opt.ir.operations import BINDER_SLOT, REGION_SLOT, Operation
from eqsat_opt.ir.syntax import group_end, split_list

_PER_VALUE = re.compile(r"(,\s*)?sdy\.sharding\s*=\s*#sdy\.sharding_per_value<")


def drop_sharding(op: Operation) -> None:
    if "sdy.sharding" in op.extra_attributes:
        op.extra_attributes = {
            name: text for name, text in op.extra_attributes.items() if name != "sdy.sharding"
        }
        op.written = None
    elif not op.is_decoded and (found := _PER_VALUE.search(text := op.written or "")):
        rest = text[group_end(text, found.end() - 1) :].removeprefix("," * (not found[1]))
        op.written = text[: found.start()] + rest


def retype(function: Operation) -> None:
    """Gives the function the types of its body, and drops the annotations of its signature."""
    body, attributes = function.body, dict(function.attributes)
    types = [value.type for value in body.arguments], [value.type for value in body.operations[-1].operands]
    spelled = []
    for name, side in zip(("arg_attrs", "res_attrs"), types, strict=True):
        kept = [
            ", ".join(item for item in split_list(entry[1:-1]) if not item.startswith("sdy.sharding"))
            for entry in split_list(attributes[name][1:-1])
        ] or [""] * len(side)
        attributes[name] = f"[{', '.join(f'{{{entry}}}' for entry in kept)}]" if any(kept) else ""
        spelled.append(
            [f"{type} {{{entry}}}" if entry else str(type) for type, entry in zip(side, kept, strict=True)]
        )
    function.attributes = attributes | {"function_type": types}
    if function.style and function.style.generic:
        function.written = None
        return
    head = re.match(r'(?:[^("]|"[^"]*")*', function.written or "")
    assert head is not None
    arguments = ", ".join(f"{BINDER_SLOT}: {text}" for text in spelled[0])
    is_bare = len(spelled[1]) == 1 and not attributes["res_attrs"]
    results = f" -> {spelled[1][0] if is_bare else f'({", ".join(spelled[1])})'}" if spelled[1] else ""
    extra = ", ".join(
        f"{name} = {text}" if text else name for name, text in function.extra_attributes.items()
    )
    function.written = (
        f"{head[0]}({arguments}){results}{f' attributes {{{extra}}}' if extra else ''} {REGION_SLOT}"
    )
