"""`eqsat_opt.optimize`: the pipeline, with a keyword for each flag."""

from collections.abc import Collection
from os import PathLike

from eqsat_opt.egraph.gym import GymExtractor
from eqsat_opt.egraph.limits import EXTRACTS, Extract, Limits
from eqsat_opt.egraph.pricing import CostModel
from eqsat_opt.egraph.rules.files import RulePaths
from eqsat_opt.ir.location import Source
from eqsat_opt.pipeline import Result, process
from eqsat_opt.settings import EMITS, TARGETS, Emit, Settings, Target
from eqsat_opt.sharding.settings import ShardingSettings


def optimize(
    text: str,
    rules: RulePaths | str | PathLike[str] | None = None,
    *,
    emit: Emit = "mlir",
    fast_math: bool = False,
    validate: bool = False,
    explain: bool = False,
    only_rules: Collection[str] | None = None,
    legalize_to: Target | None = None,
    sharding_propagation: bool = False,
    partition: bool = False,
    machine: str | PathLike[str] | None = None,
    extract: Extract | GymExtractor = "auto",
    cost: CostModel | None = None,
    iterations: int = Limits.iterations,
    node_limit: int = Limits.node_limit,
    time_limit: float = Limits.time_limit,
    memory_limit: float = Limits.memory_limit,
    split_input_file: bool = False,
    print_generic: bool = False,
    filename: str = "<input>",
) -> Result:
    """Optimizes MLIR `text`, and returns the result with the statistics of the run.

    `rules` lists rule files; None stands for the packaged ones. `time_limit` is in seconds and `memory_limit`
    in gigabytes. Reaching a limit is no error: see `statistics.stop_reason`. Bad input raises `Error`, which
    calls the text `filename`. So does a result that differs from the input when `validate` runs both.
    """
    if emit not in EMITS:
        raise ValueError(f"emit must be one of {', '.join(EMITS)}, not {emit!r}")
    if legalize_to not in (None, *TARGETS):
        raise ValueError(f"legalize_to must be one of {', '.join(TARGETS)}, not {legalize_to!r}")
    if extract not in EXTRACTS and not callable(extract):
        raise ValueError(f"extract must be one of {', '.join(EXTRACTS)}, not {extract!r}")
    hardware = None if machine is None else Source.read(machine)
    sharding = ShardingSettings(
        sharding_propagation, partition, hardware, "auto" if callable(extract) else extract
    )
    paths = [rules] if isinstance(rules, str | PathLike) else rules
    limits = Limits(iterations, node_limit, time_limit, memory_limit)
    result, errors = process(
        Source.of(filename, text).abridged(),
        Settings(
            paths,
            emit,
            limits,
            split_input_file,
            print_generic,
            fast_math=fast_math,
            validate=validate,
            sharding=sharding,
            cost_model=cost,
            explain=explain,
            only_rules=[only_rules] if isinstance(only_rules, str) else only_rules,
            legalize_to=legalize_to,
            extractor=extract if callable(extract) else None,
        ),
    )
    if errors:
        raise errors[0]
    return result
