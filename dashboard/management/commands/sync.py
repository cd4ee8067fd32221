from argparse import ArgumentParser

from dashboard.management import base
from placement.engine.cluster import wording
from placement.services.mirroring import chores, sync


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_cluster(parser)

    def run(self) -> None:
        cluster = self.cluster()
        with self.working(f"Reading {cluster.name}"):
            snapshot = sync.sync(self.actor, cluster)
        self.note_waiting_jobs(cluster)
        if not cluster.imported and (due := chores.due(cluster.name, snapshot)):
            workloads = wording.plural(len(due), "workload")
            self.progress(f"Upkeep is due for {workloads}. A server or `zonewise job resume` does it.")
        self.tell_of_gaps(cluster)
        counts = {
            "nodes": len(snapshot.nodes),
            "workloads": len(snapshot.workloads),
            "pods": len(snapshot.pods),
        }
        summary = ", ".join(f"{count} {noun}" for noun, count in counts.items())
        self.result({"cluster": cluster.name, **counts}, f"{cluster.name}: {summary}")
