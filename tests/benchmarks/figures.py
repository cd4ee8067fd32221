"""Measured values held against their targets, as Markdown."""

import math
import sys
import time

_STARTED = time.monotonic()


def progress(message):
    print(f"[{time.monotonic() - _STARTED:4.0f} s] {message}", file=sys.stderr, flush=True)


def p95(samples):
    return sorted(samples)[math.ceil(0.95 * len(samples)) - 1]


def duration(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:.1f} s"


def ratio(value):
    return f"{value:.3f}" if value < 0.1 else f"{value:.2f}" if value < 5 else f"{value:.1f}"


class Report:
    def __init__(self):
        self.misses = 0

    def judged(self, text, value, most):
        if most is None or value <= most:
            return text
        self.misses += 1
        return f"{text}, **missed**"

    def table(self, header, rows):
        print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
        for row in rows:
            print("| " + " | ".join(map(str, row)) + " |")
        print(flush=True)
