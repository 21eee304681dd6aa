"""Time clickloop beside its peers, on a real Kafka and Redis that it starts itself.

Each part checks that the results agree, and prints a table for docs/performance.md.
"""

import argparse
from importlib import import_module

from bench.speed.harness import open_bench

PARTS = ("workers", "memory", "freshness", "serving", "choosing", "training", "commands")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies sizes and durations")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    with open_bench(arguments.scale) as bench:
        for part in arguments.parts or PARTS:
            print(f"\n## {part.capitalize()}\n", flush=True)
            import_module(f"bench.speed.{part}").run(bench)


if __name__ == "__main__":
    main()
