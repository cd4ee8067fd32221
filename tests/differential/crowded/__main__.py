"""The crowded clusters at any size: `python -m tests.differential.crowded --cases 1500`."""

import argparse
import sys

from tests.differential.crowded.comparison import Comparison
from tests.differential.crowded.recording import record
from tests.differential.recording import stage


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential.crowded", description=__doc__)
    parser.add_argument("--cases", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster; each further one takes the next")
    options = parser.parse_args()
    result = Comparison()
    with stage() as (sandbox, observer):
        for recording in record(sandbox, observer, options.cases, options.seed):
            result.add(recording)
            print(f"{result.cases} cases, {len(result.disagreements)} disagreements", file=sys.stderr)
    for line in (*result.disagreements, *result.misses):
        print(line)
    print(f"Cases: {result.cases}")
    print(f"Disagreements: {len(result.disagreements)}")
    for what, cases in result.seen.items():
        print(f"Pods that {what}: {cases}")
    packed = result.packed
    print(f"Pods of the packing profile with a choice of nodes: {packed.cases}")
    print(f"  landed on a node that we name: {packed.hits}")
    print(f"  we named fewer nodes than were feasible: {packed.narrowed}")
    return 1 if result.disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
