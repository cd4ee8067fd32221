import sys
from argparse import ArgumentParser

from dashboard.management import base, verification_text
from placement.engine.cluster.selectors import Selector
from placement.models import Cluster
from placement.services.base.errors import ClusterError, NotFound
from placement.services.fixing import for_verify
from placement.services.mirroring import clusters, sync, workloads
from placement.services.reports import verifying
from placement.services.reports.verifying import Verification


class Command(base.Command):
    help = "Judge every workload against its objective for the loss of a zone; exit 1 unless all pass"

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_namespaces(parser)
        parser.add_argument("-l", "--selector", default="", help="labels of the workloads or their pods, as in a=b,c")
        parser.add_argument("--all-clusters", action="store_true", help="verify every cluster")
        parser.add_argument("--allow-unknown", action="store_true", help="exit 0 although some could not be judged")
        parser.add_argument("--full", action="store_true", help="cut no list short in the text")
        base.add_cluster(parser)

    def run(self) -> None:
        options = self.options
        selector = verifying.parse_selector(options["selector"])
        chosen = self._clusters()
        found = [verification for cluster in chosen if (verification := self._verify(cluster, selector))]
        self._check_namespaces([verification.cluster for verification in found])
        matched = [verification for verification in found if not verification.matches_nothing]
        self._show(found)
        if len(found) < len(chosen) or any(verification.is_unusable for verification in found):
            self.fail("Nothing passes on data that is stale or cannot be read.")
        if not matched:
            self.fail("No workload with an objective matches, so nothing was verified.")
        # A cluster in which nothing matches is no fault while another has a match, unless one of its zones is down.
        is_zone_down = any(verification.verdict.answer == "down" for verification in found)
        passed = [verification.passes(allow_unknown=options["allow_unknown"]) for verification in matched]
        if is_zone_down or not all(passed):
            sys.exit(1)

    def _clusters(self) -> list[Cluster]:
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
            sync.fresh(cluster)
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
        return verifying.verify(self.actor, cluster, self.options["namespace"], selector, stale=stale, may_fork=True)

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
