"""Small annotated programs, and a reader for the annotations of the mesh dialect."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import accumulate

import eqsat_opt
from eqsat_opt.ir.location import Source
from eqsat_opt.pipeline import Settings, process
from eqsat_opt.sharding.settings import ShardingSettings
from tests.meaning import RULES, read

ALONE = [RULES / "sharding.egg"]
SPLIT = "\n// -----\n"
T = "tensor<512x512xf32>"
DOT = "contracting_dims = [1] x [0] : (T, T) -> T"


def sdy(body, arguments, results, mesh='"d"=2, "m"=4', type=T):
    """`arguments` maps names to shardings such as `d,-`, or None. The body's last value is `%r`."""

    def typed(spec):
        if spec is None:
            return type
        dims = (
            "{" + ", ".join(axis if axis == "?" else f'"{axis}"' for axis in dim.strip("-")) + "}"
            for dim in spec.split(",")
        )
        return f"{type} {{sdy.sharding = #sdy.sharding<@mesh, [{', '.join(dims)}]>}}"

    signature = ", ".join(f"%{name}: {typed(spec)}" for name, spec in arguments.items())
    return (
        f"sdy.mesh @mesh = <[{mesh}]>\nfunc.func @main({signature}) -> ({typed(results)}) {{\n"
        f"{re.sub(r'\bT\b', type, body)}\nreturn %r : {type}\n}}\n"
    )


def plan_of(text, rules=None, **options):
    (plan,) = eqsat_opt.optimize(text, rules, **options).statistics.plans
    return plan


@dataclass
class Outcome:
    """What became of one text. Its messages count lines from its own first."""

    text: str
    plans: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    error: str | None = None

    @property
    def plan(self):
        (plan,) = self.plans
        return plan


def outcomes_of(texts, rules=ALONE, *, fast_math=False, **sharding):
    """One run for all the `texts`, by name, since compiling the rules takes longer than a small plan."""
    # A plan tells only the name of its function, so each public one gets the number of its text.
    marked = [
        re.sub(r"func\.func (?:public )?@\w+", rf"\g<0>.case{at}", text)
        for at, text in enumerate(texts.values())
    ]
    settings = Settings(
        rules, split_input_file=True, fast_math=fast_math, sharding=ShardingSettings(**sharding)
    )
    (output, statistics), errors = process(Source("<input>", SPLIT.join(marked)), settings)
    outcomes = [Outcome(re.sub(r"\.case\d+", "", text)) for text in output.split(SPLIT)]
    starts = list(accumulate((text.count("\n") + SPLIT.count("\n") for text in marked), initial=0))

    def localized(message):
        line = int(re.search(r"<input>:(\d+)", message)[1])
        at = bisect_left(starts, line) - 1
        return outcomes[at], message.replace(f"<input>:{line}", f"<input>:{line - starts[at]}")

    for plan in statistics.plans:
        plan.replicated = [message for _, message in map(localized, plan.replicated)]
        outcomes[int(plan.function.rpartition(".case")[2])].plans.append(plan)
    for outcome, message in map(localized, statistics.warnings):
        outcome.warnings.append(message)
    for outcome, message in map(localized, map(str, errors)):
        outcome.error = message
    return dict(zip(texts, outcomes, strict=True))


def collectives(plan):
    return [(item.kind, "".join(item.axes), item.bytes) for item in plan.collectives]


def is_pin(op):
    return op is not None and op.name in ("mesh.shard", "shard.shard")


def stated(pin):
    """A pin's sharding, as in sharding-propagation.expected.json."""
    text = (pin.operands[1].definer if len(pin.operands) > 1 else pin).written
    splits = [
        [int(axis) for axis in re.findall(r"\d+", dim)]
        for dim in re.findall(r"\[([\d, ]*)\]", text.split("partial")[0])
    ]
    rank = re.search(r"tensor<(.*)>", pin.written)[1].count("x")
    return {
        "mesh": re.search(r"@(\w+)", text)[1],
        "split": (splits + [[]] * rank)[:rank],
        "partial": [int(axis) for axis in re.findall(r"\d+", text.partition("partial")[2].partition("]")[0])],
    }


def annotations_of(text):
    """For each function, the annotations of its definitions and uses."""
    found = {}
    for function in (op for op in read(text).body.walk() if op.name == "func.func"):
        *ops, last = function.body.operations
        pins = {op.operands[0]: op for op in ops if is_pin(op) and "for_users" not in op.written}

        def at_definition(value, pins=pins):
            return stated(pins[value]) if value in pins else None

        def at_use(value):
            return (
                stated(value.definer)
                if is_pin(value.definer) and "for_users" in value.definer.written
                else None
            )

        found[function.attributes["sym_name"]] = {
            "arguments": list(map(at_definition, function.body.arguments)),
            "ops": [
                {
                    "op": op.name,
                    "operands": list(map(at_use, op.operands)),
                    "result": at_definition(op.results[0]),
                }
                for op in ops
                if op.dialect not in ("mesh", "shard")
            ],
            "returns": list(map(at_use, last.operands)),
        }
    return found
