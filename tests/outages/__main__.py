"""Kills a zone in many random clusters, and compares: `python -m tests.outages --clusters 100`."""

import argparse
import sys
from pathlib import Path
from statistics import median

import msgspec

from tests.outages import scenes
from tests.outages.comparison import IN_THE_END, OWN, UNAIDED, Comparison
from tests.outages.recording import Recording, outage_times, record


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.outages", description=__doc__)
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster; each further one takes the next")
    parser.add_argument("--together", type=int, default=20, help="how many clusters share a control plane")
    parser.add_argument("--grace", type=int, default=32, help="seconds until a silent node is taken for dead")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="saves each outage there, and reuses those it finds")
    options = parser.parse_args()
    if min(options.clusters, options.together) < 1 or options.grace < 2:
        parser.error("--clusters and --together must be at least 1, and --grace at least 2")
    return options


def _recordings(options):
    unrecorded = []
    for seed in range(options.seed, options.seed + options.clusters):
        scene = scenes.random_scene(seed, options.grace)
        if options.keep and (file := options.keep / f"{scene.name}.json").exists():
            yield msgspec.json.decode(file.read_bytes(), type=Recording)
        else:
            unrecorded.append(scene)
    for recording in record(unrecorded, outage_times(options.grace), options.together):
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            (options.keep / f"{recording.scene.name}.json").write_bytes(msgspec.json.encode(recording))
        yield recording


def _print_figures(result):
    print(f"Clusters: {result.scenes}. Runs repeated because a living node was taken for dead: {result.repeats}")
    for objective, title in (
        (OWN, "Own objective"),
        (UNAIDED, "All back unaided"),
        (IN_THE_END, "All back in the end"),
    ):
        print(f"{title}:")
        for verdict in ("pass", "fail", "unknown"):
            held, broke = (result.results[objective, verdict, has_held] for has_held in (True, False))
            print(f"  {verdict}: {held} held, {broke} did not")
    for title, reasons in (("False fails", result.false_fails), ("Unknown", result.unknowns)):
        print(f"{title}, of own objectives:")
        for reason, count in reasons.most_common():
            print(f"  {count}: {reason}")
    for probe in (UNAIDED, IN_THE_END):
        counts = ", ".join(f"{result.counts[probe, how]} {how}" for how in ("as many", "more", "fewer"))
        print(f"Workloads by pods back {probe}, against the drill: {counts}")
    print(f"Pairs in the predicted order: {result.ordered_pairs - len(result.out_of_order)} of {result.ordered_pairs}")
    periods = result.periods_to_notice
    print(f"Marked, in monitor periods past the grace: median {median(periods):.1f}, at most {max(periods):.1f}")
    if lateness := result.lateness:
        print(
            f"Back within the predicted bound: {sum(late <= 0 for late in lateness)} of {len(lateness)}; "
            f"against it, median {median(lateness):+.1f} s and at worst {max(lateness):+.1f} s"
        )


def main():
    result = Comparison()
    for recording in _recordings(_options()):
        result.add(recording)
    faults = [*result.disagreements, *result.late_passes, *result.out_of_order]
    for line in faults:
        print(line)
    _print_figures(result)
    print(f"Disagreements: {len(faults)}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
