"""Small annotated programs, and a reader for the annotations of the mesh dialect."""

import re
from itertools import accumulate

import eqsat_opt
from eqsat_opt.ir.location import Source
from eqsat_opt.pipeline import Settings, process
from eqsat_opt.sharding.settings import ShardingSettings
from tests.meaning import RULES, read

ALONE = [RULES / "sharding.egg"]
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


def errors_of(texts, partition=False):
    """Each text's error, with its line within that text."""
    settings = Settings(ALONE, split_input_file=True, sharding=ShardingSettings(partition=partition))
    _, errors = process(Source("cases", "// -----\n".join(texts)), settings)
    starts = accumulate((text.count("\n") + 1 for text in texts), initial=0)
    return [
        (int(str(error).split(":")[1]) - start, str(error))
        for error, start in zip(errors, starts, strict=False)
    ]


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
