"""Holds the engine against a real program, or against its recordings: `python -m tests.referees karpenter`."""

import argparse
import json
import sys
from pathlib import Path

from tests.referees import recording
from tests.referees.comparison import PENDING, RUNS, UNKNOWN, Comparison
from tests.referees.programs import PROGRAMS, misses_file, recordings_file


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.referees", description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("--cases", type=int, default=0, help="first records those of so many that the file lacks")
    parser.add_argument("--seed", type=int, default=0, help="of the first case; each further one takes the next")
    parser.add_argument("--together", type=int, default=20, help="how many cases may share a control plane")
    parser.add_argument("--file", type=Path, help="holds the recordings; by default the one that the tests replay")
    parser.add_argument("--misses", action="store_true", help="describes each miss")
    parser.add_argument("--accept", action="store_true", help="lets the tests allow as many misses as there are now")
    options = parser.parse_args()
    if options.cases < 0 or options.together < 1:
        parser.error("--cases must be at least 0, and --together at least 1")
    if options.accept and options.file:
        parser.error("--accept is for the recordings that the tests replay, and cannot go with --file")
    if options.cases and (unset := PROGRAMS[options.program].unset()):
        parser.error(f"to record cases, set {' and '.join(unset)}")
    options.file = options.file or recordings_file(options.program)
    if not options.cases and not options.file.exists():
        parser.error(f"{options.file} does not exist. Record some --cases")
    return options


def _recordings(options):
    program = PROGRAMS[options.program]
    found = recording.load(options.file) if options.file.exists() else []
    names = {each.name for each in found}
    seeds = [seed for seed in range(options.seed, options.seed + options.cases) if program.draw(seed).name not in names]
    try:
        for new in recording.record(program, seeds, options.together):
            found.append(new)
            print(f"Recorded {new.name}", file=sys.stderr)
    finally:
        if len(found) > len(names):
            recording.save(options.file, found)
    return found


def main():
    options = _options()
    result = Comparison.of(_recordings(options))
    for code, description in (*(result.misses if options.misses else ()), *result.faults):
        print(f"{code}: {description}")
    print(f"Cases: {result.events['outage']} outages, {result.events['edit']} edits")
    for said in (RUNS, PENDING, UNKNOWN):
        print(f"Said {said}: {result.verdicts[said, True]} ran, {result.verdicts[said, False]} did not")
    print(f"Said to run in a case that needs new nodes: {result.said_to_run_after_growth}")
    for growth, cases in result.growth.most_common():
        print(f"Nodes {growth}: {cases}")
    print(f"Faults: {len(result.faults)}")
    if options.accept:
        misses_file(options.program).write_text(json.dumps(result.miss_counts) + "\n")
    return 1 if result.faults else 0


if __name__ == "__main__":
    sys.exit(main())
