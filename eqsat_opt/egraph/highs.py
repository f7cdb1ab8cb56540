"""Starts and runs HiGHS."""

from concurrent.futures import ThreadPoolExecutor

import highspy


def new_solver(**options: float) -> highspy.Highs:
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for name, value in {"output_flag": False, **options}.items():
        solver.setOptionValue(name, value)
    return solver


def run_alone(solver: highspy.Highs) -> None:
    """On one thread, which makes it repeatable. The thread is new, so that this one can still answer Ctrl-C.

    Also, HiGHS gives each thread the helpers of its first run, and refuses a later run that asks for others.
    """
    solver.setOptionValue("threads", 1)
    solver.HandleUserInterrupt = True
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(solver.run).result()
        except BaseException:
            solver.cancelSolve()  # type: ignore[no-untyped-call]
            raise
    solver.HandleUserInterrupt = False
