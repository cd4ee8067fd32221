"""The rollout test at any size: `python -m tests.differential.rollouts --cases 300`."""

import argparse
import sys

from placement.sandbox.cluster import Sandbox
from tests.differential.rollouts.comparison import Comparison
from tests.differential.rollouts.recording import record
from tests.support.world import World


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential.rollouts", description=__doc__)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0, help="of the first case; each further one takes the next")
    options = parser.parse_args()
    result = Comparison()
    with Sandbox(start_delay=0.1, stop_delay=0.1) as sandbox:
        for recording in record(World(sandbox), range(options.seed, options.seed + options.cases)):
            result.add(recording)
            print(f"{result.endings.total()} cases, {len(result.disagreements)} disagreements", file=sys.stderr)
    for code, description in result.disagreements:
        print(f"{code}: {description}")
    for description in result.pessimistic:
        print(f"pessimistic: {description}")
    print(f"Cases: {result.endings.total()}, of which {result.held_back} were held back at first")
    for (kind, ending), count in sorted(result.endings.items()):
        print(f"{kind}s that {ending}: {count}")
    print(f"Predictions marked certain: {result.certain}")
    print(f"Predicted to hang, but completed: {len(result.pessimistic)}")
    print(f"Disagreements: {len(result.disagreements)}")
    return 1 if result.disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
