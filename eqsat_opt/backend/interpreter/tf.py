"""The dialects of TensorFlow and TensorFlow Lite, and the ops that wrap theirs."""

from typing import Any

from eqsat_opt.backend.entry import has_body
from eqsat_opt.backend.interpreter import tf_elementwise, tf_reductions, tf_shapes, tf_windows
from eqsat_opt.backend.interpreter.site import Meaning, Site, Unsupported
from eqsat_opt.dialects.tensorflow import is_placement
from eqsat_opt.frontend.islands import GRAPH, unwrapped
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Operation
from eqsat_opt.ir.symbols import symbol_name


def _understood(meaning: Meaning) -> Meaning:
    def checked(site: Site, *operands: Any) -> Any:
        for name in site.op.extra_attributes:
            if not is_placement(name):
                raise Unsupported(f"its attribute '{name}' is not understood")
        return meaning(site, *operands)

    return checked


def _call(site: Site, *arguments: Any) -> list[Any]:
    callee = site.machine.symbols.meant(site.op, symbol_name(site.op.extra_attributes["f"]))
    if not has_body(callee):
        raise Error("its function has no body")
    return site.machine.run_block(callee.body, arguments, {})


def _graph(site: Site) -> list[Any]:
    try:
        operations, results = unwrapped(site.op, site.machine.module)
    except Error as error:
        raise Unsupported(error.message) from None
    block = Block([*operations, Operation("tf_executor.yield", results, [], site.op.location)])
    return site.machine.run_block(block, (), site.environment)


MEANINGS: dict[str, Meaning] = {
    name: _understood(meaning)
    for part in (tf_elementwise, tf_reductions, tf_shapes, tf_windows)
    for names, meaning in part.MEANINGS.items()
    for name in names.split()
}

# The reader does not model these. They run what they hold or name, wherever they would place it.
WRAPPERS: dict[str, Meaning] = {
    **dict.fromkeys(("tf.BatchFunction", "tf.PartitionedCall", "tf.StatefulPartitionedCall"), _call),
    **dict.fromkeys(("tf_device.cluster", "tf_device.launch"), lambda site: site.region()()),
    GRAPH: _graph,
    "quantfork.stats": lambda _, x: x,
    "tf.NoOp": lambda _: [],
}
