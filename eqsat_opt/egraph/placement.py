"""Where TensorFlow's ops run, as far as it keeps them from being rewritten."""

from typing import NamedTuple

from eqsat_opt.ir.operations import Block, Module, Operation, Value

_IDENTITIES = ("tf.Identity", "tf.IdentityN")
# The attributes that name a device, or a cluster of ops that will get one.
_DEVICES = ("device", "tac.device", "_tpu_replicate", "_replication_info", "_xla_outside_compilation")


class _Place(NamedTuple):
    region: Operation | None
    """The innermost op of `tf_device`. Such an op is a boundary itself, and so is its terminator."""
    device: tuple[str, ...] = ()


class Placement:
    def __init__(self, module: Module) -> None:
        self.regions: set[Block] = set()
        """The blocks inside an op of `tf_device`."""
        self.transfers: set[Operation] = set()
        """The identities whose operand comes from one place and whose result goes to another."""
        self._places: dict[Value, _Place] = {}
        if any(mark in module.source.text for mark in ("tf_device.", *_IDENTITIES)):
            for block in module.body.blocks:
                self._visit(block, None)

    def _visit(self, block: Block, around: Operation | None) -> None:
        self.regions.update([block] if around else [])
        self._places |= dict.fromkeys(block.arguments, _Place(around))
        for op in block.operations:
            place = self._place_of(op, around)
            for value in op.operands:
                if self._places.get(value, _Place(around)) != place:
                    self.transfers.update(
                        end for end in (value.definer, op) if end and end.name in _IDENTITIES
                    )
            self._places |= dict.fromkeys(op.results, place)
            self._places |= dict.fromkeys(op.binders, _Place(place.region))
            for inner in (inner for region in op.regions for inner in region.blocks):
                self._visit(inner, place.region)

    def _place_of(self, op: Operation, around: Operation | None) -> _Place:
        if op.dialect == "tf_device":
            return _Place(op, ("boundary",))
        device = tuple(text for name in _DEVICES if (text := op.extra_attributes.get(name, '""')) != '""')
        source = self._places.get(op.operands[0]) if op.name in _IDENTITIES and op.operands else None
        # An identity without a device runs where its operand is.
        return source if source and source.region is around and not device else _Place(around, device)
