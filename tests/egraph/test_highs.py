import random
import signal

import highspy
import pytest

from eqsat_opt.egraph.highs import run_alone


def least_integer_above(bound):
    solver = highspy.Highs()
    solver.silent()
    solver.addConstr(solver.addIntegral(0, 5, 1) >= bound)
    return solver


def test_the_caller_may_use_highs_with_more_threads():
    for _ in range(2):
        theirs, ours = least_integer_above(1.5), least_integer_above(2.5)
        theirs.setOptionValue("threads", 2)
        theirs.run()
        run_alone(ours)
        assert (theirs.getObjectiveValue(), ours.getObjectiveValue()) == (2, 3)


def test_a_signal_stops_the_solver():
    solver, rng = highspy.Highs(), random.Random(0)
    solver.silent()
    solver.setOptionValue("time_limit", 30.0)
    picks = solver.addBinaries(60)
    for weights in ([rng.randrange(100) for _ in picks] for _ in range(6)):
        solver.addConstr((picks * weights).sum() == sum(weights) // 2)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    with pytest.raises(KeyboardInterrupt):
        run_alone(solver)
    signal.signal(signal.SIGALRM, before)
    assert solver.getModelStatus() == highspy.HighsModelStatus.kInterrupt
