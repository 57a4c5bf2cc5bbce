"""``python -m tests.simulation SEED...`` prints one line of JSON for each seed."""

import argparse
import contextlib
import dataclasses
import json
import os
import sys
import warnings

PLANTS = ("leak", "stall", "twice", "old_copy", "second_agent", "over_quota", "shared_cpus")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("seeds", nargs="+", type=int, metavar="SEED")
    parser.add_argument("--trace", action="store_true", help="print every message and crash")
    parser.add_argument("--plant", choices=PLANTS, help="break the product")
    parser.add_argument("--exitfirst", action="store_true", help="stop at the first failed seed")
    arguments = parser.parse_args()
    # The order of a set of strings differs between processes, unless this is fixed at the start.
    if os.environ.get("PYTHONHASHSEED") != "0":
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})

    from . import planted
    from .run import simulate

    warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # a crash leaves those
    failed = False
    with getattr(planted, arguments.plant)() if arguments.plant else contextlib.nullcontext():
        for seed in arguments.seeds:
            passed = False
            try:
                outcome = simulate(seed, print if arguments.trace else None)
                print(json.dumps(dataclasses.asdict(outcome)), flush=True)
                passed = not outcome.problems
            finally:
                if not passed:
                    failed = True
                    again = f"{parser.prog} {seed} --trace"
                    print(f"Seed {seed} failed. To repeat it: {again}", file=sys.stderr)
            if failed and arguments.exitfirst:
                break
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
