"""The differential test at any size: `python -m tests.differential --cases 5000`."""

import argparse
import sys

from tests.differential.comparison import Comparison
from tests.differential.recording import record, stage


def _share(part, whole):
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster; each further one takes the next")
    options = parser.parse_args()
    result = Comparison()
    with stage() as (sandbox, observer):
        for recording in record(sandbox, observer, options.cases, options.seed):
            result.add(recording)
            print(f"{result.cases} cases, {len(result.disagreements)} disagreements", file=sys.stderr)
    for line in (*result.disagreements, *result.misses):
        print(line)
    print(f"Cases: {result.cases}, with {result.node_verdicts} verdicts on a pod and a node")
    print(f"Disagreements: {len(result.disagreements)}")
    print(f"Unschedulable: {_share(result.unschedulable, result.cases)}")
    print(f"Forced onto one feasible node: {result.forced}")
    for title, landings in (("Pods with soft rules", result.soft_landings), ("All pods", result.landings)):
        print(f"{title}, given a choice of nodes:")
        print(f"  landed on a node that we name: {_share(landings.hits, landings.cases)}")
        print(f"  we named fewer nodes than were feasible: {_share(landings.narrowed, landings.cases)}")
    return 1 if result.disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
