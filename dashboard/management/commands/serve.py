from argparse import ArgumentParser

from dashboard import server
from dashboard.management import base, serving
from placement.models import Cluster
from placement.services.base.errors import ClusterError
from placement.services.mirroring import clusters


class Command(serving.ServerCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--kubeconfig", metavar="FILE", help="default: kubectl's, while no cluster is registered")
        parser.add_argument("--context", default="")
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--web-only", action="store_true", help="no worker, beat or sign-in link: for production")

    def run(self) -> None:
        options = self.options
        server.end_on_termination()
        listener = server.listen(options["host"], options["port"])
        kubeconfig = options["kubeconfig"] or base.kubectl_config()
        if options["kubeconfig"] or options["context"]:
            clusters.adopt(self.actor, kubeconfig, options["context"])
        elif not options["web_only"] and not Cluster.objects.exists():
            try:
                cluster = clusters.adopt(self.actor, kubeconfig)
                self.progress(f"Using cluster {cluster.name} from {kubeconfig}")
            except ClusterError as error:
                self.progress(f"Starting without a cluster. {error}")
        if options["web_only"]:
            server.serve(listener, lambda url: self.progress(f"Listening on {url}"))
        else:
            self.serve_embedded(listener)
