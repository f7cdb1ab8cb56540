"""Starts the HiGHS solver."""

from typing import Any

import highspy


def new_solver() -> Any:
    """It is silent, and repeatable on one thread.

    All the solvers of a process share their threads, and one that asks for another number refuses to run.
    """
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("threads", 1)
    return solver
