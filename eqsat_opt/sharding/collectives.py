"""Spells the steps of resharding as one device runs them: in StableHLO, `mesh` or `shard`."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from eqsat_opt.ir.operations import REGION_SLOT, Block, Region, Value
from eqsat_opt.ir.types import DYNAMIC, Type
from eqsat_opt.sharding.annotations import symbol_of, text_op
from eqsat_opt.sharding.rewriting import Rewriter
from eqsat_opt.sharding.shardings import Axes, Sharding, Step, Unsupported

POSITION = Type.tensor((), "i64")

_HLO_REDUCERS = {"sum": "add", "max": "maximum", "min": "minimum", "bitwise_or": "or", "bitwise_and": "and"}


class Collectives(ABC):
    """Its ops go where the rewriter then stands."""

    def __init__(self, rewriter: Rewriter) -> None:
        self.rewriter = rewriter
        self.mesh = rewriter.plan.mesh

    @abstractmethod
    def step(self, source: Value, step: Step, type: Type) -> Value: ...

    @abstractmethod
    def position(self, axes: Axes) -> Value:
        """Which of the tiles along the axes this device has, as a `POSITION`."""

    def text(self, template: str, operands: Sequence[Value], type: Type) -> Value:
        return self.rewriter.add(text_op(template, operands, [type], self.rewriter.location))

    def hlo(
        self, name: str, operands: Sequence[Value], type: Type, attributes: str = "", body: str = ""
    ) -> Value:
        """A StableHLO op in the generic form, which every version reads."""
        slots = ", ".join("%" for _ in operands)
        types = ", ".join(str(value.type) for value in operands)
        parts = [
            f'"stablehlo.{name}"({slots})',
            body,
            attributes and f"{{{attributes}}}",
            f": ({types}) -> {type}",
        ]
        return self.text(" ".join(filter(None, parts)), operands, type)

    def constant(self, elements: object, type: Type) -> Value:
        return self.hlo("constant", [], type, f"value = dense<{elements}> : {type}")


class HloCollectives(Collectives):
    """Each collective lists its groups of devices."""

    def __init__(self, rewriter: Rewriter, last_channel: int) -> None:
        super().__init__(rewriter)
        self.channel = last_channel

    def step(self, source: Value, step: Step, type: Type) -> Value:
        if step.kind == "slice":
            return self._slice(source, step, type)
        self.channel += 1
        channel = f"channel_handle = #stablehlo.channel_handle<handle = {self.channel}, type = 1>"
        if step.kind == "collective-permute":
            pairs = f"source_target_pairs = {_matrix(self._pairs(step.source, step.target))}"
            return self.hlo("collective_permute", [source], type, f"{channel}, {pairs}")
        common = f"{channel}, replica_groups = {_matrix(self._groups(step.axes))}"
        if step.kind == "all-to-all":
            dims = f"concat_dimension = {step.joined_dim} : i64, split_dimension = {step.split_dim} : i64"
            count = f"split_count = {self.mesh.parts(step.axes)} : i64"
            return self.hlo("all_to_all", [source], type, f"{common}, {dims}, {count}")
        common += ", use_global_device_ids"
        if step.kind == "all-gather":
            return self.hlo(
                "all_gather", [source], type, f"all_gather_dim = {step.joined_dim} : i64, {common}"
            )
        if step.kind == "reduce-scatter":
            common += f", scatter_dimension = {step.split_dim} : i64"
        elif step.kind != "all-reduce":
            raise Unsupported(f"StableHLO has no {step.kind}", self.rewriter.location)
        result = self.hlo(step.kind.replace("-", "_"), [source], type, common, f"({REGION_SLOT})")
        assert result.definer is not None
        result.definer.regions = [self._reducer(step.source.reducer, Type.tensor((), type.element))]
        return result

    def position(self, axes: Axes) -> Value:
        positions = [self._position(device, axes) for device in self._devices()]
        table = self.constant(positions, Type.tensor((len(positions),), "i64"))
        device = self.hlo("partition_id", [], Type.tensor((), "ui32"))
        entry = self.hlo(
            "dynamic_slice", [table, device], Type.tensor((1,), "i64"), "slice_sizes = array<i64: 1>"
        )
        return self.hlo("reshape", [entry], POSITION)

    def _slice(self, source: Value, step: Step, type: Type) -> Value:
        dim = step.split_dim
        start = self.hlo(
            "multiply", [self.position(step.axes), self.constant(type.shape[dim], POSITION)], POSITION
        )
        starts = [self.constant(0, POSITION)] * type.rank if type.rank > 1 else [start]
        starts[dim] = start
        sizes = f"slice_sizes = array<i64: {', '.join(map(str, type.shape))}>"
        return self.hlo("dynamic_slice", [source, *starts], type, sizes)

    def _reducer(self, reducer: str, scalar: Type) -> Region:
        arguments, where = [Value(scalar), Value(scalar)], self.rewriter.location
        template = f'"stablehlo.{_HLO_REDUCERS[reducer]}"(%, %) : ({scalar}, {scalar}) -> {scalar}'
        combined = text_op(template, arguments, [scalar], where)
        last = text_op(f'"stablehlo.return"(%) : ({scalar}) -> ()', combined.results, [], where)
        return Region([Block([combined, last], arguments)])

    def _devices(self) -> list[tuple[int, ...]]:
        """The place in the mesh of each device, by its number."""
        places = list(product(*map(range, self.mesh.sizes)))
        return [
            place for _, place in sorted(zip(self.mesh.device_ids or range(len(places)), places, strict=True))
        ]

    def _position(self, device: tuple[int, ...], axes: Axes) -> int:
        return sum(device[axis] * self.mesh.parts(axes[at + 1 :]) for at, axis in enumerate(axes))

    def _groups(self, axes: Axes) -> list[list[int]]:
        groups: dict[tuple[int, ...], list[int]] = defaultdict(lambda: [0] * self.mesh.parts(axes))
        for number, device in enumerate(self._devices()):
            others = tuple(at for axis, at in enumerate(device) if axis not in axes)
            groups[others][self._position(device, axes)] = number
        return list(groups.values())

    def _pairs(self, source: Sharding, target: Sharding) -> list[list[int]]:
        """The devices that have a tile, in order, send it to those that want it."""

        def by_tile(sharding: Sharding) -> list[int]:
            tiles = [[self._position(device, axes) for axes in sharding.splits] for device in self._devices()]
            return sorted(range(len(tiles)), key=tiles.__getitem__)

        return sorted(map(list, zip(by_tile(source), by_tile(target), strict=True)))


def _matrix(rows: list[list[int]]) -> str:
    return f"dense<{rows}> : tensor<{len(rows)}x{len(rows[0])}xi64>"


class MeshCollectives(Collectives):
    def __init__(self, rewriter: Rewriter, is_llvm_19: bool) -> None:
        super().__init__(rewriter)
        self.is_llvm_19 = is_llvm_19

    def step(self, source: Value, step: Step, type: Type) -> Value:
        reducer = f"<{step.source.reducer}>" if self.is_llvm_19 else step.source.reducer
        reduction = "" if step.source.reducer == "sum" else f" reduction = {reducer}"
        match step.kind:
            case "slice":
                name, rest = "all_slice", f" slice_axis = {step.split_dim}"
            case "all-gather":
                name, rest = "all_gather", f" gather_axis = {step.joined_dim}"
            case "all-to-all":
                name = "all_to_all"
                rest = f" split_axis = {step.split_dim} concat_axis = {step.joined_dim}"
            case "all-reduce":
                name, rest = "all_reduce", reduction
            case "reduce-scatter":
                name, rest = "reduce_scatter", f"{reduction} scatter_axis = {step.split_dim}"
            case _:
                raise Unsupported(
                    f"the {self.mesh.dialect} dialect has no {step.kind}", self.rewriter.location
                )
        dialect = self.mesh.dialect
        axes = f"{'mesh' if dialect == 'mesh' else 'grid'}_axes = {list(step.axes)}"
        made = type
        if name in ("all_gather", "all_to_all") and source.type.shape[dim := step.joined_dim] == DYNAMIC:
            # The dialect cannot know that tiles of a dynamic extent make a static whole.
            made = replace(type, shape=(*type.shape[:dim], DYNAMIC, *type.shape[dim + 1 :]))
        template = f"{dialect}.{name} % on {symbol_of(self.mesh)} {axes}{rest} : {source.type} -> {made}"
        result = self.text(template, [source], made)
        return result if made == type else self.text(f"tensor.cast % : {made} to {type}", [result], type)

    def position(self, axes: Axes) -> Value:
        """On an axis of dynamic size, only whether it is 0 has a meaning."""
        index, number = Type("index"), Type("i64")
        total = None
        for axis in axes:
            query = (
                f"{self.mesh.dialect}.process_multi_index on {symbol_of(self.mesh)} axes = [{axis}] : index"
            )
            own = self.text(query, [], index)
            if total:
                size = self.text(f"arith.constant {self.mesh.parts([axis])} : index", [], index)
                scaled = self.text("arith.muli %, % : index", [total, size], index)
                own = self.text("arith.addi %, % : index", [scaled, own], index)
            total = own
        assert total is not None
        cast = self.text("arith.index_cast % : index to i64", [total], number)
        return self.text(f"tensor.from_elements % : {POSITION}", [cast], POSITION)
