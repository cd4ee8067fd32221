"""The referees by name, and what is kept of each in `recorded/`."""

from tests.referees.argo_rollouts import ArgoRollouts
from tests.referees.cluster_autoscaler import ClusterAutoscaler
from tests.referees.karpenter import Karpenter
from tests.referees.recording import FOLDER

PROGRAMS = {program.name: program for program in (Karpenter, ClusterAutoscaler, ArgoRollouts)}


def recordings_file(name):
    return FOLDER / f"{name}.json.xz"


def misses_file(name):
    return FOLDER / f"{name}-misses.json"
