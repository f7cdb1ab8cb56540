"""Calls, globals, constants and barriers."""

from typing import Any

from eqsat_opt.backend import entry
from eqsat_opt.backend.arrays import Array
from eqsat_opt.backend.interpreter import checks
from eqsat_opt.backend.interpreter.site import Meaning, Site, Unsupported, constant, hlo, named
from eqsat_opt.ir.location import Error


def _call(site: Site, name: str, *arguments: Any) -> list[Any]:
    callee = site.machine.symbols.meant(site.op, name)
    if not entry.has_body(callee):
        raise Error(f"@{name} has no body")
    return site.machine.run_region(callee.regions[0], arguments, {})


def _load(site: Site, *_: None) -> Array:
    machine = site.machine
    variable = machine.symbols.loaded_global(site.op)
    if variable is None:
        raise Error("its address does not come straight from util.global.address")
    if variable not in machine.globals:
        machine.globals[variable] = entry.initial_value(machine.module, variable)
    return machine.globals[variable]


def _barrier(_: Site, *operands: Any) -> list[Any]:
    return list(operands)


# The targets whose meaning is public. The first two only say where a value lives.
_CUSTOM_CALLS: dict[str, Meaning] = {
    "annotate_device_placement": _barrier,
    "Sharding": _barrier,
    "shape_assertion": lambda site, holds, *_: checks.MEANINGS["check.expect_true"](site, holds),
    **checks.CUSTOM_CALLS,
}


def _custom_call(site: Site, *operands: Any) -> Any:
    if site["call_target_name"] not in _CUSTOM_CALLS:
        raise Unsupported(f"the interpreter does not implement its target @{site['call_target_name']}")
    return _CUSTOM_CALLS[site["call_target_name"]](site, *operands)


MEANINGS: dict[str, Meaning] = {
    **named("func util", {"call": lambda site, *arguments: _call(site, site["callee"], *arguments)}),
    **named(
        "util",
        {
            "global.address": lambda _: None,
            "global.load global.load.indirect": _load,
            "optimization_barrier": _barrier,
            "unfoldable_constant": constant,
        },
    ),
    **hlo(
        {
            "composite": lambda site, *arguments: _call(site, site["decomposition"], *arguments),
            "custom_call": _custom_call,
            "optimization_barrier": _barrier,
        }
    ),
}
