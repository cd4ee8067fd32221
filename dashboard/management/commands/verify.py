import shlex
import sys
from argparse import ArgumentParser
from pathlib import Path

from dashboard.management import base, verification_text
from placement import process
from placement.engine.cluster.selectors import Selector
from placement.models import Cluster
from placement.services.base.errors import ClusterError, NotFound
from placement.services.fixing import for_verify
from placement.services.mirroring import clusters, workloads
from placement.services.reports import verifying
from placement.services.reports.verifying import Verification


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_namespaces(parser)
        parser.add_argument("-l", "--selector", default="", help="labels of the workloads or their pods, as in a=b,c")
        parser.add_argument("--all-clusters", action="store_true", help="verify every cluster")
        parser.add_argument("--allow-unknown", action="store_true", help="exit 0 although some could not be judged")
        parser.add_argument("--full", action="store_true", help="cut no list short in the text")
        base.add_cluster(parser)
        once = parser.add_argument_group("a cluster that is not registered", "Nothing is stored.")
        once.add_argument("--kubeconfig", metavar="FILE", help="with --context alone, it is kubectl's")
        once.add_argument("--context", help="default: the kubeconfig's current one")
        once.add_argument("--from", metavar="SAVED", help="saved kubectl output or a snapshot; - for standard input")

    def run(self) -> None:
        options = self.options
        selector = verifying.parse_selector(options["selector"])
        chosen = self._clusters()
        found = [verification for cluster in chosen if (verification := self._verify(cluster, selector))]
        self._check_namespaces([verification.cluster for verification in found])
        matched = [verification for verification in found if not verification.matches_nothing]
        self._show(found)
        if found and self._is_unregistered and not self.wants_json and not all(each.passes() for each in found):
            self.progress(f"\nNothing was stored. For fixes, register the cluster first: {self._how_to_register}")
        if len(found) < len(chosen) or any(verification.is_unusable for verification in found):
            self.fail("Nothing passes on data that is stale or cannot be read.")
        if not matched:
            self.fail("No workload with an objective matches, so nothing was verified.")
        # A cluster in which nothing matches is no fault while another has a match, unless one of its zones is down.
        is_zone_down = any(verification.verdict.answer == "down" for verification in found)
        passed = [verification.passes(allow_unknown=options["allow_unknown"]) for verification in matched]
        if is_zone_down or not all(passed):
            sys.exit(1)

    @property
    def _is_unregistered(self) -> bool:
        return any(self.options[flag] is not None for flag in ("kubeconfig", "context", "from"))

    @property
    def _how_to_register(self) -> str:
        if saved := self.options["from"]:
            return shlex.join(["zonewise", "cluster", "import", "NAME", saved])
        context = ["--context", self.options["context"]] if self.options["context"] else []
        return shlex.join(["zonewise", "cluster", "add", "NAME", "--kubeconfig", self._kubeconfig, *context])

    @property
    def _kubeconfig(self) -> str:
        return self.options["kubeconfig"] or base.kubectl_config()

    def _for_this_run(self) -> Cluster:
        options = self.options
        is_live = options["kubeconfig"] is not None or options["context"] is not None
        if options["cluster"] or options["all_clusters"] or (is_live and options["from"] is not None):
            self.fail("Give one of --cluster, --all-clusters, --from, and --kubeconfig or --context.", base.BAD_USAGE)
        # An unset variable in a pipeline must not lead to whichever cluster is current.
        if blank := [flag for flag in ("kubeconfig", "context", "from") if options[flag] == ""]:
            self.fail(f"--{blank[0]} is empty.", base.BAD_USAGE)
        if not process.stores_for_this_run.is_set():
            self.fail("--kubeconfig, --context and --from work only through the `zonewise` command.", base.BAD_USAGE)
        if is_live:
            return clusters.adopt(self.actor, self._kubeconfig, options["context"] or "")
        saved = base.read_file(options["from"], clusters.largest_import())
        with self.working("Reading the file"):
            name = clusters.free_name("stdin" if options["from"] == "-" else Path(options["from"]).stem)
            return clusters.import_saved(self.actor, name, saved, with_settings=True)[0]

    def _clusters(self) -> list[Cluster]:
        if self._is_unregistered:
            return [self._for_this_run()]
        if not self.options["all_clusters"]:
            return [self.cluster()]
        if self.options["cluster"]:
            self.fail("Give --cluster or --all-clusters, not both.", base.BAD_USAGE)
        # With no cluster at all, `find` says how to add one.
        return list(self.actor.visible(Cluster)) or [clusters.find(self.actor)]

    def _verify(self, cluster: Cluster, selector: Selector) -> Verification | None:
        """Falls back on the last good data, which still helps in an outage. Returns None if there is none."""
        stale = False
        try:
            self.refresh(cluster)
        except ClusterError as error:
            cluster.refresh_from_db()
            if cluster.synced_at is None:
                self.progress(f"{cluster.name} has never been read. {error}")
                return None
            stale = True
            since = f"{cluster.synced_at:%Y-%m-%d %H:%M:%S} UTC"
            self.progress(f"Stale: this is the last good data of {cluster.name}, from {since}. {error}")
        self.note_waiting_jobs(cluster)
        self.tell_of_gaps(cluster)
        with self.working("Judging the loss of each zone"):
            return verifying.verify(
                self.actor, cluster, self.options["namespace"], selector, stale=stale, may_fork=True
            )

    def _check_namespaces(self, read: list[Cluster]) -> None:
        """Refuses a namespace that none of the clusters has."""
        for namespace in self.options["namespace"]:
            errors = []
            for cluster in read:
                try:
                    workloads.check_namespace(self.actor, cluster, namespace)
                except NotFound as error:
                    errors.append(str(error))
            if errors and len(errors) == len(read):
                self.fail(" ".join(errors[:3]))

    def _show(self, found: list[Verification]) -> None:
        if self.wants_json:
            rows = []
            for verification in found:
                rows += verification.rows(for_verify.fixes(verification))
                # The rows alone do not say that a zone is down, or what went unread.
                self.progress("\n".join([f"{verification.cluster.name}: {verification.verdict}", *verification.notes]))
            self.print_json(rows)
            return
        texts = []
        for verification in found:
            title = f"== {verification.cluster.name} ==\n" if self.options["all_clusters"] else ""
            texts.append(title + "\n".join(verification_text.lines(verification, full=self.options["full"])))
        self.say("\n\n".join(texts))
