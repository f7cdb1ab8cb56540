"""The child process that holds the e-graph. One iteration of egglog cannot be interrupted, and running
out of memory aborts it, so only a process that can be killed keeps the limits.

It reads pickled requests `(method, arguments)` and answers each with `(succeeded, result)`.
"""

import gc
import importlib.machinery
import importlib.util
import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from operator import call
from typing import Any

from eqsat_opt.egraph.terms import CLASS_SORTS, ClassId, Focus, Row, Term


def _import_bindings() -> Any:
    """Loads egglog's extension without its package, whose Python DSL takes ten times as long."""
    package = importlib.util.find_spec("egglog")
    folders = package.submodule_search_locations if package else None
    spec = importlib.machinery.PathFinder.find_spec("egglog.bindings", folders or [])
    if spec is None or spec.loader is None:
        raise ImportError("egglog is not installed")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class _Server:
    def __init__(self) -> None:
        self.bindings = _import_bindings()
        self.reset()

    def reset(self) -> None:
        self.egraph = self.bindings.EGraph()
        self.script: str | None = None
        """What the e-graph had run when it was pushed."""
        self.has_run_more = False

    def begin(self, script: str, name: str) -> None:
        """Leaves an e-graph that has run only `script`, without compiling the same one twice."""
        if script != self.script:
            self.reset()
            self.egraph.parse_and_run_program(f"{script}\n(push)", name)
        elif self.has_run_more:
            self.egraph.parse_and_run_program("(pop) (push)")
        self.script, self.has_run_more = script, False

    def run(self, text: str, name: str) -> tuple[bool, dict[str, int], dict[str, int]]:
        """Whether the schedules in `text` changed anything, their matches by rule, and each table's size."""
        changed, self.has_run_more = False, True
        matches: dict[str, int] = {}
        for output in self.egraph.parse_and_run_program(text, name):
            if isinstance(output, self.bindings.RunScheduleOutput):
                changed |= not output.report.can_stop
                matches |= {
                    rule: count for rule, count in output.report.num_matches_per_rule.items() if count
                }
        (sizes,) = self.egraph.parse_and_run_program("(print-size)")
        return changed, matches, dict(sizes.sizes)

    def read(
        self, names: Collection[str], sorts: Mapping[str, tuple[str, ...]], focus: Focus | None
    ) -> dict[str, list[Row]]:
        reader = _Reader(self.egraph, sorts)
        requests, narrowed = focus or ((), ())
        owners = {row.inputs[0] for name in requests for row in reader.tables[name].rows}
        tables = {name: reader.rows(name, owners if name in narrowed else None) for name in names}
        # With the collector off, this cycle would keep each copy of the e-graph for good.
        reader.decoders.clear()
        return tables


class _Reader:
    """Turns tables into Python values. A class of a sort that no rule unites becomes its one term."""

    def __init__(self, egraph: Any, sorts: Mapping[str, tuple[str, ...]]) -> None:
        self.egraph = egraph
        self.sorts = sorts
        self.tables = egraph.freeze().functions
        self.class_count = 0
        self.decoders: dict[str, Callable[[Any], Any]] = {}

    def rows(self, name: str, owners: Collection[Any] | None) -> list[Row]:
        table = self.tables[name]
        rows = table.rows
        if owners is not None and table.output_sort in CLASS_SORTS:
            rows = [row for row in rows if row.output in owners]
        elif owners is not None:
            rows = [row for row in rows if row.inputs[0] in owners]
        inputs = [self.decoder(sort) for sort in table.input_sorts]
        output = self.decoder(table.output_sort)
        return [
            (tuple(map(call, inputs, row.inputs)), output(row.output)) for row in rows if not row.subsumed
        ]

    def decoder(self, sort: str) -> Callable[[Any], Any]:
        if sort not in self.decoders:
            self.decoders[sort] = _Memo(self._uncached_decoder(sort)).__getitem__
        return self.decoders[sort]

    def _uncached_decoder(self, sort: str) -> Callable[[Any], Any]:
        egraph = self.egraph
        if sort in CLASS_SORTS:
            return self._new_class
        if sort in ("i64", "f64", "bool", "String"):
            return getattr(egraph, f"value_to_{sort.lower()}")  # type: ignore[no-any-return]
        match self.sorts.get(sort):
            case ("Vec", item):
                return lambda value: tuple(map(self.decoder(item), egraph.value_to_vec(value)))
            case ("Set", item):
                return lambda value: frozenset(map(self.decoder(item), egraph.value_to_set(value)))
            case ():
                return self._term_decoder(sort)
        return lambda value: None

    def _new_class(self, value: Any) -> ClassId:
        self.class_count += 1
        return ClassId(self.class_count)

    def _term_decoder(self, sort: str) -> Callable[[Any], Term]:
        rows: dict[Any, tuple[str, list[str], list[Any]]] = {}
        for name, table in self.tables.items():
            if table.output_sort == sort and name[0].isupper():
                for row in table.rows:
                    rows.setdefault(row.output, (name, table.input_sorts, row.inputs))

        def decode(value: Any) -> Term:
            name, sorts, inputs = rows.pop(value, ("", [], []))
            return Term(
                name, tuple(self.decoder(sort)(item) for sort, item in zip(sorts, inputs, strict=True))
            )

        return decode


class _Memo(dict[Any, Any]):
    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __missing__(self, key: Any) -> Any:
        value = self[key] = self.compute(key)
        return value


def _receive(requests: "queue.SimpleQueue[Any]") -> None:
    """Ends the process when the parent goes away, even in the middle of an iteration."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def main() -> None:
    gc.disable()
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests,), daemon=True).start()
    server = None
    while True:
        method, arguments = requests.get()
        try:
            server = server or _Server()
            reply = (True, getattr(server, method)(*arguments))
        except MemoryError:
            os._exit(1)
        except BaseException as error:  # A panic in Rust is no Exception.
            reply = (False, str(getattr(error, "context", error)))
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
