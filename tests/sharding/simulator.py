"""Runs a partitioned program of the mesh or shard dialect, op by op on every device."""

import re
from functools import reduce
from itertools import product

import numpy as np

from eqsat_opt.backend.interpreter.machine import Machine

REDUCERS = {"sum": np.add, "max": np.maximum, "min": np.minimum}


class Devices:
    def __init__(self, sizes):
        self.sizes = sizes
        self.all = list(product(*map(range, sizes)))

    def group(self, device, axes):
        """The devices that differ from this one only along the axes, in order."""
        places = (
            dict(zip(axes, place, strict=True))
            for place in product(*(range(self.sizes[axis]) for axis in axes))
        )
        return [tuple(place.get(axis, at) for axis, at in enumerate(device)) for place in places]

    def piece(self, array, device, axes, dim):
        group = self.group(device, axes)
        return np.split(array, len(group), dim)[group.index(device)]

    def tile(self, array, device, splits):
        for dim, axes in enumerate(splits):
            array = self.piece(array, device, axes, dim)
        return array

    def run(self, module, function, inputs):
        """`inputs` has each argument's tile by device. The results are likewise."""
        self.machine = Machine(module)
        self.values = {device: {} for device in self.all}
        return self._block(function.body, inputs)

    def _block(self, block, inputs):
        self._define(block.arguments, inputs)
        *ops, last = block.operations
        for op in ops:
            self._define(op.results, self._op(op, self._tiles(op.operands)))
        return self._tiles(last.operands)

    def _op(self, op, inputs):
        """All the devices take the same way through loops and branches."""
        if op.name == "scf.for":
            carried = inputs[3:]
            for counter in range(*(int(self._shared(tiles)) for tiles in inputs[:3])):
                carried = self._block(op.body, [dict.fromkeys(self.all, np.array(counter)), *carried])
            return carried
        if op.name == "scf.if":
            return self._block(op.regions[not self._shared(inputs[0])].blocks[0], [])
        if op.name == "scf.while":
            while self._shared((tested := self._block(op.body, inputs))[0]):
                inputs = self._block(op.regions[1].blocks[0], tested[1:])
            return tested[1:]
        if op.name.endswith(".process_multi_index"):
            axis = int(re.search(r"\[(\d+)\]", op.written)[1])
            return [{device: np.array(device[axis]) for device in self.all}]
        if op.dialect in ("mesh", "shard"):
            return [{device: self._collective(op, device, inputs[0]) for device in self.all}]
        results = [
            self.machine.apply(op, [tiles[at] for tiles in inputs], self.values[at]) for at in self.all
        ]
        return [dict(zip(self.all, tiles, strict=True)) for tiles in zip(*results, strict=True)]

    def _shared(self, tiles):
        (value,) = {tile.item() for tile in tiles.values()}
        return value

    def _tiles(self, values):
        return [{device: own[value] for device, own in self.values.items()} for value in values]

    def _define(self, values, inputs):
        for device, own in self.values.items():
            own.update((value, tiles[device]) for value, tiles in zip(values, inputs, strict=True))

    def _collective(self, op, device, tiles):
        axes = [int(axis) for axis in re.findall(r"\d+", re.search(r"_axes = \[(.*?)\]", op.written)[1])]
        dims = {name: int(dim) for name, dim in re.findall(r"(\w+)_axis = (\d+)", op.written)}
        reducer = REDUCERS[next(iter(re.findall(r"reduction = <?(\w+)", op.written)), "sum")]
        parts = [tiles[other] for other in self.group(device, axes)]
        match op.name.partition(".")[2]:
            case "all_slice":
                return self.piece(tiles[device], device, axes, dims["slice"])
            case "all_gather":
                return np.concatenate(parts, dims["gather"])
            case "all_to_all":
                return np.concatenate(
                    [self.piece(part, device, axes, dims["split"]) for part in parts], dims["concat"]
                )
            case "all_reduce":
                return reduce(reducer, parts)
            case "reduce_scatter":
                return self.piece(reduce(reducer, parts), device, axes, dims["scatter"])
        raise AssertionError(f"unexpected {op.name}")
