from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Input, View, validated
from dashboard.api.jobs import JobSerializer, accepted
from dashboard.api.names import NamingInput, reply_with_warnings, take_name_check, with_warnings
from dashboard.api.plans import PlanSerializer
from dashboard.api.schema import value_field
from placement.engine.rebalance.guards import Guards
from placement.models import Cluster
from placement.services.mirroring import clusters
from placement.services.rebalance import draining, plans


class ZoneInput(Input):
    cluster = serializers.CharField(default="", help_text="Needed when there are several.")
    zone = serializers.CharField()


class NewDrain(ZoneInput, NamingInput):
    guards = value_field(Guards, default=dict)


class Drains(View):
    model = Cluster

    @extend_schema(request=NewDrain, responses={201: with_warnings(PlanSerializer)})
    def create(self, request: Request) -> Response:
        """Plans a drain and changes nothing. Running the plan cordons the zone and makes the moves. Admins only."""
        given = validated(NewDrain, request.data)
        guards = plans.read_guards(serializers.DictField().run_validation(given["guards"]))
        name_check = take_name_check(given)
        cluster = clusters.find(self.actor, given["cluster"])
        plan = draining.plan(self.actor, cluster, given["zone"], guards, name_check=name_check)
        return reply_with_warnings(PlanSerializer(plan).data, name_check, 201)


class Restores(View):
    model = Cluster

    @extend_schema(request=ZoneInput, responses={202: JobSerializer})
    def create(self, request: Request) -> Response:
        """Uncordons the nodes that a drain cordoned. The job's result names a plan to rebalance. Admins only."""
        given = validated(ZoneInput, request.data)
        return accepted(
            request, draining.start_restore(self.actor, clusters.find(self.actor, given["cluster"]), given["zone"])
        )
