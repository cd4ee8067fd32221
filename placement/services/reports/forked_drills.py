"""Drills a large cluster's zones side by side, each in a fork of this process, which has the snapshot already.

A fork of a process with other threads can inherit a lock that nobody will release, so only a command may do this.
"""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from placement.engine.objectives import outlook
from placement.engine.objectives.outlook import Comebacks, Scenario
from placement.engine.scheduler.state import ClusterState

_MOST_FORKS = 4
# Set in each fork.
_state: ClusterState


def of(state: ClusterState) -> dict[str, Comebacks]:
    """Returns what `outlook.of` does."""
    scenarios = outlook.scenarios(state)
    if len(scenarios) < 2 or (os.cpu_count() or 1) < 2:
        return outlook.of(state)
    # Worked out once here, and not again in each fork.
    _ = state.snapshot.workloads, state.snapshot.template_hashes
    forks = min(len(scenarios), _MOST_FORKS)
    try:
        with ProcessPoolExecutor(forks, multiprocessing.get_context("fork"), _begin, (state,)) as pool:
            comebacks = list(pool.map(_drill, scenarios))
    except (BrokenProcessPool, OSError):
        # A fork was refused or killed, as for want of memory. One zone after another needs less.
        return outlook.of(state)
    return {scenario.zone: found for scenario, found in zip(scenarios, comebacks, strict=True)}


def _begin(state: ClusterState) -> None:
    global _state
    _state = state
    # The command reports an interruption, and its forks just end.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_end_with_the_command, daemon=True).start()


def _end_with_the_command() -> None:
    if command := multiprocessing.parent_process():
        command.join()
        os._exit(1)


def _drill(scenario: Scenario) -> Comebacks:
    return outlook.comebacks(outlook.drilled(_state, scenario))
