"""The runs of a sweep as CSV."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from eqsat_opt.sweep.records import FORMAT, Run, hash_of
from eqsat_opt.sweep.store import Record

# A spreadsheet takes anything else for a formula, a number, a date or a truth value.
_DATE = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ .]*\d+"
_STAYS_TEXT = re.compile(rf"(?!(?:true|false|{_DATE})$)(?:[^\W\d]|\.{{0,2}}/|$)", re.IGNORECASE)


def gains(records: Sequence[Record]) -> list[int | None]:
    """For each run without a rule, how much more its result costs than that of the run with all."""
    costs = {run.key: outcome.cost_after or 0 for run, outcome in records if outcome.status == "ok"}

    def gain(run: Run) -> int | None:
        whole = replace(run, without_rule=None).key
        is_known = run.without_rule is not None and run.key in costs and whole in costs
        return costs[run.key] - costs[whole] if is_known else None

    return [gain(run) for run, _ in records]


def as_csv(records: Sequence[Record]) -> str:
    rows = [
        {
            "input": _text(run.input),
            "rule_set": _text(run.rule_set),
            "without_rule": _text(run.without_rule or ""),
            "extractor": run.extractor,
            "fast_math": str(run.fast_math).lower(),
            **run.limits,
            "status": outcome.status,
            "stop_reason": outcome.stop_reason,
            "cost_before": outcome.cost_before,
            "cost_after": outcome.cost_after,
            "gain": gain,
            "seconds": round(outcome.seconds, 3),
            "iterations_run": len(outcome.nodes) - 1 if outcome.nodes else None,
            "nodes": outcome.nodes[-1] if outcome.nodes else None,
            "classes": outcome.classes[-1] if outcome.classes else None,
            "message": _text(outcome.message),
            "input_hash": run.input_hash,
            "rules_hash": hash_of(json.dumps([run.has_packaged_rules, *run.rule_files.values()])),
            "result_hash": outcome.result_hash,
            "code_hash": run.versions["code"],
            "versions": "; ".join(
                f"{name} {version}" for name, version in run.versions.items() if name != "code"
            ),
            "run": f"runs/{run.key}.json",
            "format_version": FORMAT,
        }
        for (run, outcome), gain in zip(records, gains(records), strict=True)
    ]
    text = io.StringIO()
    csv.writer(text).writerows([*(list(row) for row in rows[:1]), *(row.values() for row in rows)])
    return text.getvalue()


def _text(cell: str) -> str:
    return cell if _STAYS_TEXT.match(cell) else f"'{cell}"
