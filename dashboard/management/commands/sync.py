from argparse import ArgumentParser

from dashboard.management import base
from placement.services.mirroring import sync
from placement.services.worker import runner


class Command(base.Command):
    help = "Refresh the mirror and its analysis"

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_cluster(parser)

    def run(self) -> None:
        cluster = self.cluster()
        snapshot = sync.sync(self.actor, cluster)
        runner.recover(cluster.name, self.progress)
        self.tell_of_gaps(cluster)
        counts = {
            "nodes": len(snapshot.nodes),
            "workloads": len(snapshot.workloads),
            "pods": len(snapshot.pods),
        }
        summary = ", ".join(f"{count} {noun}" for noun, count in counts.items())
        self.result({"cluster": cluster.name, **counts}, f"{cluster.name}: {summary}")
