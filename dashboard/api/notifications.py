from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, filters
from placement.models import Notification
from placement.services.monitoring import notifications


class NotificationSerializer(serializers.ModelSerializer[Notification]):
    class Meta:
        model = Notification
        fields = ["id", "destination", "title", "body", "state", "attempts", "error", "created_at", "sent_at"]


class Notifications(Collection):
    """What was sent or is waiting, newest first. For admins of all clusters."""

    model = Notification
    serializer_class = NotificationSerializer
    filterset_class = filters("destination", "state")

    @extend_schema(request=None, responses=NotificationSerializer(many=True), filters=False)
    @action(detail=False, methods=["post"], pagination_class=None)
    def test(self, request: Request) -> Response:
        """Sends a test message to every destination, and answers with how each went."""
        return Response(NotificationSerializer(notifications.send_test(self.actor), many=True).data)
