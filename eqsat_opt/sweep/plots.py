"""The plots of a sweep: cost against time, growth, and gain per rule."""

import io
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from eqsat_opt.sweep.records import Outcome
from eqsat_opt.sweep.store import Record
from eqsat_opt.sweep.table import gains

_MOST_PANELS, _MOST_BARS, _LONGEST_LABEL = 12, 30, 50
_MARKERS = {"auto": "o", "greedy": "s", "ilp": "^"}


def plots(records: Sequence[Record]) -> dict[str, bytes | None]:
    """Each PNG file by name; None for one that has nothing to show."""
    whole = [
        (run, outcome) for run, outcome in records if run.without_rule is None and outcome.status == "ok"
    ]
    # A name with dollar signs is no formula, and a letter that the font lacks is no reason to complain.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figures = {
            "cost-against-time.png": _by_input(whole, _draw_cost, "seconds", "cost after, in % of before"),
            "growth.png": _by_input(whole, _draw_growth, "iteration", "nodes"),
            "gain-per-rule.png": _gain_per_rule(records),
        }
        return {name: _png(figure) if figure else None for name, figure in figures.items()}


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=120)
    return content.getvalue()


def _label(name: str) -> str:
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    return name if len(name) <= _LONGEST_LABEL else "…" + name[1 - _LONGEST_LABEL :]


def _draw_cost(axes: Axes, outcome: Outcome, colour: str, marker: str) -> None:
    share = 100 * (outcome.cost_after or 0) / outcome.cost_before if outcome.cost_before else 100
    axes.plot(outcome.seconds, share, color=colour, marker=marker, fillstyle="none")


def _draw_growth(axes: Axes, outcome: Outcome, colour: str, marker: str) -> None:
    axes.plot(
        outcome.nodes, color=colour, marker=marker, fillstyle="none", markevery=[-1] if outcome.nodes else []
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _by_input(
    records: Sequence[Record], draw: Callable[[Axes, Outcome, str, str], None], across: str, up: str
) -> Figure | None:
    if not records:
        return None
    inputs = list(dict.fromkeys(run.input for run, _ in records))
    titles = inputs if len(inputs) <= _MOST_PANELS else [f"{len(inputs)} inputs"]
    columns = min(3, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(2.5 + 4 * columns, 0.5 + 3 * rows), layout="constrained")
    panels = {
        title: figure.add_subplot(rows, columns, at + 1, title=_label(title), xlabel=across, ylabel=up)
        for at, title in enumerate(titles)
    }
    colours: dict[str, str] = {}
    for run, outcome in records:
        colour = colours.setdefault(run.rule_set + ", fast-math" * run.fast_math, f"C{len(colours)}")
        axes = panels.get(run.input, panels[titles[0]])
        draw(axes, outcome, colour, _MARKERS.get(run.extractor, "x"))
        axes.ticklabel_format(useOffset=False)
    extractors = dict.fromkeys(run.extractor for run, _ in records)
    handles = [Line2D([], [], color=colour) for colour in colours.values()]
    handles += [
        Line2D([], [], color="black", marker=_MARKERS.get(name, "x"), fillstyle="none", ls="")
        for name in extractors
    ]
    figure.legend(handles, [*map(_label, colours), *extractors], loc="outside right upper")
    return figure


def _gain_per_rule(records: Sequence[Record]) -> Figure | None:
    """A rule gains nothing in a run in which it never matched."""
    shares: dict[tuple[str, str], list[float]] = defaultdict(list)
    for (run, outcome), gain in zip(records, gains(records), strict=True):
        if gain is not None and run.without_rule is not None:
            shares[run.rule_set, run.without_rule].append(100 * gain / (outcome.cost_before or 1))
    if not shares:
        return None
    for run, outcome in records:
        if run.without_rule is None and outcome.status == "ok":
            for (rule_set, rule), values in shares.items():
                if rule_set == run.rule_set and not outcome.matches.get(rule):
                    values.append(0.0)
    means = {key: fmean(values) for key, values in shares.items()}
    shown = sorted(sorted(means, key=lambda key: -abs(means[key]))[:_MOST_BARS], key=means.__getitem__)
    has_many_sets = len({rule_set for rule_set, _ in means}) > 1
    figure = Figure(figsize=(9, 1.5 + 0.25 * len(shown)), layout="constrained")
    title = f"{len(shown)} of {len(means)} rules" if len(shown) < len(means) else ""
    axes = figure.add_subplot(
        title=title, xlabel="mean rise in cost without the rule, in % of the cost before"
    )
    labels = [_label(f"{rule} ({rule_set})" if has_many_sets else rule) for rule_set, rule in shown]
    axes.bar_label(
        axes.barh(range(len(shown)), [means[key] for key in shown], tick_label=labels), fmt=" %.3g"
    )
    axes.margins(x=0.1, y=0.02)
    return figure
