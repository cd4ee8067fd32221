"""Keeps the import paths and names of earlier releases working. Zonewise's own code uses the present ones."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# Within `placement`, from the old to the present. MODULE:NAME is a name that the module, at its present path, once had.
ALIASES = {
    "engine.affinity_edits": "engine.constraints.affinity_edits",
    "engine.budgets": "engine.scheduler.budgets",
    "engine.defaults": "engine.constraints.defaults",
    "engine.difference": "engine.cluster.difference",
    "engine.drill": "engine.predict.drill",
    "engine.edit": "engine.constraints.edit",
    "engine.explain": "engine.predict.explain",
    "engine.fields": "engine.constraints.fields",
    "engine.findings.of_policy:differences": "engine.constraints.intent:differences",
    "engine.fit": "engine.scheduler.fit",
    "engine.groups": "engine.cluster.groups",
    "engine.harm": "engine.predict.harm",
    "engine.labels": "engine.cluster.labels",
    "engine.line": "engine.constraints.line",
    "engine.nodeset": "engine.scheduler.nodeset",
    "engine.objects": "engine.cluster.objects",
    "engine.ownership": "engine.constraints.ownership",
    "engine.policy": "engine.constraints.policy",
    "engine.present": "engine.constraints.present",
    "engine.replicas": "engine.cluster.replicas",
    "engine.rollout": "engine.predict.rollout",
    "engine.rules": "engine.cluster.rules",
    "engine.scheduler_config": "engine.constraints.scheduler_config",
    "engine.score": "engine.scheduler.score",
    "engine.selecting": "engine.cluster.selecting",
    "engine.selectors": "engine.cluster.selectors",
    "engine.snapshot": "engine.cluster.snapshot",
    "engine.split": "engine.constraints.split",
    "engine.spread": "engine.scheduler.spread",
    "engine.state": "engine.scheduler.state",
    "engine.syntax": "engine.constraints.syntax",
    "engine.tags": "engine.constraints.tags",
    "engine.volumes": "engine.scheduler.volumes",
    "engine.wording": "engine.cluster.wording",
    "engine.zone_info": "engine.constraints.zone_info",
    "garbage": "process",
    "kube.argo": "kube.kinds.rollouts",
    "kube.connection:CONNECT_SECONDS": "kube.transport:CONNECT_SECONDS",
    "kube.connection:context_name": "kube.kubeconfig:context_name",
    "services.access": "services.base.access",
    "services.alerts": "services.monitoring.alerts",
    "services.analysis": "services.mirroring.analysis",
    "services.applying": "services.editing.applying",
    "services.audit": "services.base.audit",
    "services.background": "services.worker.background",
    "services.batches": "services.fleet.batches",
    "services.capacity": "services.mirroring.node_rows",
    "services.clusters": "services.mirroring.clusters",
    "services.connections": "services.mirroring.connections",
    "services.cordoning": "services.rebalance.cordoning",
    "services.database": "services.base.database",
    "services.defaults": "services.fleet.defaults",
    "services.destinations": "services.monitoring.destinations",
    "services.documents": "services.base.documents",
    "services.draining": "services.rebalance.draining",
    "services.drills": "services.reports.drills",
    "services.errors": "services.base.errors",
    "services.exports": "services.editing.exports",
    "services.exposure": "services.reports.exposure",
    "services.following": "services.editing.following",
    "services.forecasts": "services.reports.forecasts",
    "services.governing": "services.mirroring.governing",
    "services.groups": "services.fleet.groups",
    "services.history": "services.reports.history",
    "services.identities": "services.accounts.identities",
    "services.jobs": "services.base.jobs",
    "services.leases": "services.base.leases",
    "services.metrics": "services.monitoring.metrics",
    "services.mirror": "services.mirroring.mirror",
    "services.moving": "services.rebalance.moving",
    "services.mutes": "services.mirroring.mutes",
    "services.notifications": "services.monitoring.notifications",
    "services.outages": "services.reports.outages",
    "services.passwords": "services.accounts.passwords",
    "services.people": "services.accounts.people",
    "services.plans": "services.rebalance.plans",
    "services.policies": "services.editing.policies",
    "services.policy_files": "services.fleet.policy_files",
    "services.previews": "services.editing.previews",
    "services.rebalancing": "services.rebalance.rebalancing",
    "services.redaction": "services.base.redaction",
    "services.report_csv": "services.reports.report_csv",
    "services.retention": "services.worker.retention",
    "services.runner": "services.worker.runner",
    "services.safety": "services.reports.safety",
    "services.schedules": "services.rebalance.schedules",
    "services.selections": "services.fleet.selections",
    "services.side_process": "services.base.side_process",
    "services.silent_sessions": "services.base.silent_sessions",
    "services.simulations": "services.editing.simulations",
    "services.surge": "services.mirroring.surge",
    "services.sync": "services.mirroring.sync",
    "services.tallies": "services.monitoring.tallies",
    "services.timetable": "services.base.timetable",
    "services.tokens": "services.accounts.tokens",
    "services.upkeep": "services.mirroring.upkeep",
    "services.workloads": "services.mirroring.workloads",
    "services.zone_map": "services.reports.zone_map",
    "engine.cluster.objects:Autoscaler": "engine.cluster.objects:HorizontalPodAutoscaler",
    "engine.cluster.objects:BATCH_KINDS": "engine.cluster.kinds:BATCH_KINDS",
    "engine.cluster.objects:DEPLOYMENT": "engine.cluster.kinds:DEPLOYMENT",
    "engine.cluster.objects:HASH_LABELS": "engine.cluster.kinds:HASH_LABELS",
    "engine.cluster.objects:ROLLOUT": "engine.cluster.kinds:ROLLOUT",
    "engine.cluster.objects:STATEFUL_SET": "engine.cluster.kinds:STATEFUL_SET",
    "engine.cluster.objects:UNREPLACED_KINDS": "engine.cluster.kinds:UNREPLACED_KINDS",
    "engine.cluster.snapshot:WITHOUT": "kube.resources:WITHOUT",
    "engine.predict.drill:DETECTION_SECONDS": "engine.predict.timing:DETECTION_SECONDS",
    "engine.predict.drill:Headroom": "engine.predict.headroom:Headroom",
    "engine.predict.drill:notes": "engine.predict.drill_notes:notes",
    "engine.predict.drill:dead": "engine.predict.stage:dead",
    "engine.predict.rollout:Rollout": "engine.predict.rollout:RolloutPrediction",
    "engine.rebalance.disorder:Tallies": "engine.rebalance.disorder:RuleCounts",
    "engine.rebalance.disorder:distance": "engine.rebalance.disorder:_distance",
    "engine.scheduler.budgets:Standing": "engine.scheduler.budgets:BudgetStatus",
    "engine.scheduler.budgets:standing": "engine.scheduler.budgets:status",
    "engine.scheduler.nodeset:tolerates": "engine.scheduler.nodeset:_tolerates",
    "engine.scheduler.state:SCORED_CPU": "engine.scheduler.load:SCORED_CPU",
    "engine.scheduler.state:SCORED_MEMORY": "engine.scheduler.load:SCORED_MEMORY",
    "engine.scheduler.state:Tally": "engine.scheduler.state:PodsByNode",
    "engine.scheduler.volumes:volume_nodes": "engine.scheduler.volumes:_volume_nodes",
    "kube.decode:autoscaler": "kube.kinds.autoscalers:autoscaler",
    "kube.decode:budget": "kube.kinds.budgets:budget",
    "kube.decode:claim": "kube.kinds.claims:claim",
    "kube.decode:deployment": "kube.kinds.deployments:deployment",
    "kube.decode:job": "kube.kinds.jobs:job",
    "kube.decode:namespace": "kube.kinds.namespaces:namespace",
    "kube.decode:node": "kube.kinds.nodes:node",
    "kube.decode:replica_set": "kube.kinds.replica_sets:replica_set",
    "kube.decode:stateful_set": "kube.kinds.stateful_sets:stateful_set",
    "kube.decode:storage_class": "kube.kinds.storage_classes:storage_class",
    "kube.decode:volume": "kube.kinds.volumes:volume",
    "engine.scheduler.fit:escapes": "engine.scheduler.escapes:escapes",
    "kube.resources:DEPLOYMENTS": "kube.kinds.deployments:RESOURCE",
    "kube.resources:REPLICA_SETS": "kube.kinds.replica_sets:RESOURCE",
    "kube.resources:STATEFUL_SETS": "kube.kinds.stateful_sets:RESOURCE",
    "kube.wire:Autoscaler": "kube.kinds.autoscalers:Autoscaler",
    "kube.wire:AutoscalerSpec": "kube.kinds.autoscalers:AutoscalerSpec",
    "kube.wire:Budget": "kube.kinds.budgets:Budget",
    "kube.wire:BudgetSpec": "kube.kinds.budgets:BudgetSpec",
    "kube.wire:Node": "kube.kinds.nodes:Node",
    "kube.wire:NodeSpec": "kube.kinds.nodes:NodeSpec",
    "kube.wire:NodeStatus": "kube.kinds.nodes:NodeStatus",
    "kube.wire:PersistentClaim": "kube.kinds.claims:PersistentClaim",
    "kube.wire:ReplicaSet": "kube.kinds.replica_sets:ReplicaSet",
    "kube.wire:StorageClass": "kube.kinds.storage_classes:StorageClass",
    "kube.wire:Taint": "kube.kinds.nodes:Taint",
    "kube.wire:Volume": "kube.kinds.volumes:Volume",
    "kube.wire:VolumeSpec": "kube.kinds.volumes:VolumeSpec",
    "kube.write:Outcome": "kube.write:EvictionAnswer",
    "models.alerts:Watch": "models.alerts:AlertCursor",
    "models:Watch": "models:AlertCursor",
    "services.base.audit:yaml_diff": "services.base.audit:_yaml_diff",
    "services.base.silent_sessions:watch": "services.base.silent_sessions:keep_ending_blockers",
    "services.fleet.batches:governed": "services.fleet.batches:_governed",
    "services.mirroring.clusters:missing_notes": "services.mirroring.missing:notes",
    "services.mirroring.governing:as_value": "services.mirroring.governing:_as_value",
    "services.mirroring.mirror:pod_status": "services.mirroring.mirror:_pod_status",
    "services.rebalance.plans:in_scope": "services.rebalance.plans:_in_scope",
}
_PREFIX = "placement."
_WITH_OLD_NAMES = {old.partition(":")[0] for old in ALIASES if ":" in old}


def _resolve(old: str) -> object:
    module_path, _, name = ALIASES[old].partition(":")
    return getattr(import_module(_PREFIX + module_path), name)


class _MovedModuleLoader(Loader):
    """Gives the very module that the present path gives, so that its classes and its state exist only once."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_PREFIX + ALIASES[module.__name__.removeprefix(_PREFIX)])


class _OldNamesLoader(SourceFileLoader):
    """Loads a module as usual, and has it answer to the names that it once had."""

    def exec_module(self, module: ModuleType) -> None:
        def old_name(name: str) -> object:
            old = f"{module.__name__.removeprefix(_PREFIX)}:{name}"
            if old not in ALIASES:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return _resolve(old)

        vars(module)["__getattr__"] = old_name
        super().exec_module(module)


class _Finder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not fullname.startswith(_PREFIX):
            return None
        module_path = fullname.removeprefix(_PREFIX)
        if module_path in ALIASES:
            return ModuleSpec(fullname, _MovedModuleLoader())
        if module_path not in _WITH_OLD_NAMES:
            return None
        spec = PathFinder.find_spec(fullname, path)
        if spec and spec.origin:
            spec.loader = _OldNamesLoader(fullname, spec.origin)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
