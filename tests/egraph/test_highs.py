import highspy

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
