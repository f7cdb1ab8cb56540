from eqsat_opt.plan_report import PlanReport

__all__ = ["PlanReport"]
