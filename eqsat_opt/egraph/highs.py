"""Starts and runs HiGHS."""

import highspy


def new_solver(**options: float) -> highspy.Highs:
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for name, value in {"output_flag": False, **options}.items():
        solver.setOptionValue(name, value)
    return solver


def run_alone(solver: highspy.Highs) -> None:
    """On one thread, which makes it repeatable, whatever else the process has done with HiGHS.

    HiGHS keeps the threads of its first run, and refuses any later run that asks for another number.
    """
    solver.setOptionValue("threads", 1)
    highspy.Highs.resetGlobalScheduler(True)
    solver.run()
    highspy.Highs.resetGlobalScheduler(True)
