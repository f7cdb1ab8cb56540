"""A sparse linear program that is built from whole arrays, and its solver."""

import math
import time

import highspy
import numpy as np
from numpy.typing import ArrayLike, NDArray

from eqsat_opt.egraph.highs import new_solver, run_alone
from eqsat_opt.sharding.routes import Floats, Indices


class LinearProgram:
    """No variable is negative."""

    def __init__(self, ceiling: float) -> None:
        """A variable that costs more than `ceiling` is held at zero."""
        self.ceiling = ceiling
        self.costs: list[Floats] = []
        self.uppers: list[Floats] = []
        self.row_bounds: list[Floats] = []
        self.entries: list[list[np.ndarray]] = []
        self.column_count = self.row_count = 0

    def columns(self, costs: Floats, upper: float = 1.0) -> Indices:
        is_usable = costs <= self.ceiling
        self.costs.append(np.where(is_usable, costs, 0))
        self.uppers.append(np.where(is_usable, upper, 0))
        self.column_count += len(costs)
        return np.arange(self.column_count - len(costs), self.column_count)

    def rows(self, count: int, lower: float, upper: float = math.inf) -> Indices:
        self.row_bounds.append(np.full((count, 2), (lower, upper), float))
        self.row_count += count
        return np.arange(self.row_count - count, self.row_count)

    def add(self, rows: ArrayLike, columns: ArrayLike, coefficients: ArrayLike) -> None:
        """The three are broadcast together. Coefficients that fall in one place add up."""
        self.entries.append(list(np.broadcast_arrays(rows, columns, coefficients)))

    def for_highs(self, scale: float) -> highspy.HighsLp:
        rows, columns, coefficients = (np.concatenate(part) for part in zip(*self.entries, strict=True))
        cells, positions = np.unique(columns * self.row_count + rows, return_inverse=True)
        sums = np.bincount(positions, coefficients)
        is_kept = np.abs(sums) > 1e-9
        model = highspy.HighsLp()
        model.num_col_, model.num_row_ = self.column_count, self.row_count
        model.col_cost_ = np.concatenate(self.costs) * scale
        model.col_lower_, model.col_upper_ = np.zeros(self.column_count), np.concatenate(self.uppers)
        model.row_lower_, model.row_upper_ = np.concatenate(self.row_bounds).T.copy()
        matrix = model.a_matrix_
        matrix.start_ = np.searchsorted(cells[is_kept], np.arange(self.column_count + 1) * self.row_count)
        matrix.index_, matrix.value_ = cells[is_kept] % self.row_count, sums[is_kept]
        return model


class Solver:
    """The first `pick_count` variables can be barred, or made whole. Each run starts from the last."""

    def __init__(self, program: LinearProgram, pick_count: int, scale: float, deadline: float) -> None:
        self.highs = new_solver()
        self.highs.passModel(program.for_highs(scale))
        self.deadline = deadline
        self.picks = np.arange(pick_count, dtype=np.int32)
        self.uppers = np.concatenate(program.uppers)[:pick_count]

    @property
    def is_infeasible(self) -> bool:
        return self.highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible

    @property
    def bound(self) -> float:
        """No solution with whole picks costs less."""
        return math.inf if self.is_infeasible else self.highs.getInfo().mip_dual_bound

    def allow(self, is_allowed: NDArray[np.bool_] | bool = True) -> None:
        self.highs.changeColsBounds(len(self.picks), self.picks, 0 * self.uppers, self.uppers * is_allowed)

    def make_picks_whole(self, accepted_gap: float) -> None:
        self.highs.setOptionValue("mip_rel_gap", accepted_gap)
        self.highs.changeColsIntegrality(len(self.picks), self.picks, np.ones(len(self.picks), np.uint8))

    def run(self, start: Floats | None = None) -> tuple[Floats | None, float]:
        """The values of the variables and their cost, or None and infinity."""
        if start is not None:
            self.highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        self.highs.setOptionValue("time_limit", max(0.0, self.deadline - time.monotonic()))
        run_alone(self.highs)
        info = self.highs.getInfo()
        is_finished = self.highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        # A relaxation that was cut short is of no use.
        is_usable = (
            info.mip_node_count >= 0 and info.primal_solution_status == highspy.kSolutionStatusFeasible
        )
        if not is_finished and not is_usable:
            return None, math.inf
        return np.array(self.highs.getSolution().col_value), info.objective_function_value
