"""Plans sharded programs, and compares what XLA compiles from our output and from the input.

    python -m benchmarks.sharding [--partition] [--verbose] [NAME ...]

Bytes are those that one device sends, read from the HLO. `score` adds a byte for each 1,000 flops of products
beyond the target's, or beyond Shardy's where there is no target, and divides by the best known bytes.
"""

import json
import statistics
import time
from pathlib import Path

import eqsat_opt
from benchmarks import sharded_hlo
from benchmarks.measuring import cpu_seconds, parser_with
from benchmarks.sharded_programs import PROGRAMS

MODELS = Path(__file__).resolve().parents[2] / "shared" / "models" / "sharded"


def main():
    parser = parser_with(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all the programs")
    parser.add_argument("--partition", action="store_true", help="compile the per-device program")
    parser.add_argument("--verbose", action="store_true", help="list the collectives")
    options = parser.parse_args()
    sharded_hlo.use_devices()
    targets = json.loads((MODELS / "targets.json").read_text()) if MODELS.is_dir() else {}
    programs = {name: (MODELS / f"{name}.mlir").read_text for name in targets} | PROGRAMS
    print(
        f"{'program':<30} {'Shardy':>12} {'best':>12} {'ours':>12} {'predicted':>12}"
        f" {'score':>6} {'gap':>6} {'seconds':>7} {'CPU':>5}"
    )
    gains = []
    for name in options.names or programs:
        text = programs[name]()
        started, used = time.perf_counter(), cpu_seconds()
        result = eqsat_opt.optimize(text, partition=options.partition)
        seconds, cpu = time.perf_counter() - started, cpu_seconds() - used
        (plan,) = result.statistics.plans
        shardy, ours = (sharded_hlo.traffic(sharded_hlo.compiled(item)) for item in (text, result.text))
        target = targets.get(name, {})
        cost = ours.bytes + max(0, ours.flops - target.get("matmul_flops", shardy.flops)) / 1000
        gains += [shardy.bytes / cost] if target else []
        print(
            f"{name:<30} {shardy.bytes:12} {target.get('best_bytes', '-'):>12} {ours.bytes:12}"
            f" {plan.bytes:12} {cost / target.get('best_bytes', shardy.bytes):6.3f}"
            f" {'-' if plan.gap is None else f'{plan.gap:.2%}':>6} {seconds:7.1f} {cpu:5.1f}",
            flush=True,
        )
        if options.verbose:
            print(plan, result.statistics.phases, *ours.collectives, sep="\n")
    if gains:
        print(f"Where there are targets, Shardy sends {statistics.geometric_mean(gains):.2f} times as much.")


if __name__ == "__main__":
    main()
