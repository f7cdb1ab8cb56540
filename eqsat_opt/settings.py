"""What a caller asks of one run of the pipeline."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from eqsat_opt.egraph.limits import Limits
from eqsat_opt.egraph.rules.files import RulePaths
from eqsat_opt.sharding.settings import ShardingSettings

if TYPE_CHECKING:
    from eqsat_opt.egraph.gym import GymExtractor
    from eqsat_opt.egraph.pricing import CostModel

type Emit = Literal["mlir", "cuda", "ptx", "cupy", "egglog", "html", "extraction-gym"]
type Target = Literal["stablehlo"]

TARGETS = ("stablehlo",)
VIEWS = ("egglog", "html", "extraction-gym")
EMITS = ("mlir", "cuda", "ptx", "cupy", *VIEWS)


@dataclass(frozen=True)
class Settings:
    rules: RulePaths | None = None
    emit: Emit = "mlir"
    limits: Limits = field(default_factory=Limits)
    split_input_file: bool = False
    print_generic: bool = False
    hlo_test_infer: bool = False
    """Whether to run only core, and answer the ops of `hlo_test_infer` instead of optimizing."""
    fast_math: bool = False
    validate: bool = False
    sharding: ShardingSettings = field(default_factory=ShardingSettings)
    reports_formulas: bool = True
    cost_model: "CostModel | None" = None
    extractor: "GymExtractor | None" = None
    """For ordinary blocks, in place of the one that `sharding.extract` names."""
    explain: bool = False
    only_rules: Collection[str] | None = None
    legalize_to: Target | None = None
