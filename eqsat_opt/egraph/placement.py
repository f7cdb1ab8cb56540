"""Where TensorFlow's ops run, as far as it keeps them from being rewritten."""

from collections.abc import Iterator

from eqsat_opt.ir.operations import Block, Module, Operation, Value

_IDENTITIES = ("tf.Identity", "tf.IdentityN")
# The attributes that name a device, or a cluster of ops that will get one.
_PLACES = ("device", "tac.device", "_tpu_replicate", "_replication_info", "_xla_outside_compilation")


class Placement:
    def __init__(self, module: Module) -> None:
        self.regions: dict[Block, Operation] = {}
        """The innermost op of `tf_device` around each block that has one."""
        self.transfers: set[Operation] = set()
        """The identities whose operand comes from one place and whose result goes to another."""
        self._places: dict[Value, object] = {}
        if any(mark in module.source.text for mark in ("tf_device.", *_IDENTITIES)):
            for block in module.body.blocks:
                self._visit(block, None)

    def _visit(self, block: Block, around: Operation | None) -> None:
        if around:
            self.regions[block] = around
        self._places |= dict.fromkeys(block.arguments, around)
        for op in block.operations:
            place = _place_of(op) or around
            self.transfers.update(self._identities_left(op, place))
            if op.name in _IDENTITIES and any(self._places.get(value) != place for value in op.operands):
                self.transfers.add(op)
            self._places |= dict.fromkeys(op.results, place)
            for inner in (inner for region in op.regions for inner in region.blocks):
                self._visit(inner, op if op.dialect == "tf_device" else around)

    def _identities_left(self, user: Operation, place: object) -> Iterator[Operation]:
        for value in user.operands:
            if value.definer and value.definer.name in _IDENTITIES and self._places.get(value) != place:
                yield value.definer


def _place_of(op: Operation) -> object:
    """An op of `tf_device` is a boundary itself, and so a place of its own."""
    if op.dialect == "tf_device":
        return op.name, op
    return tuple(text for name in _PLACES if (text := op.extra_attributes.get(name, '""')) != '""')
