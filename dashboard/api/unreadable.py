from django.db.models import QuerySet
from rest_framework import serializers

from dashboard.api.base import Collection, filters
from placement.models import UnreadableObject
from placement.models.base import KEY_FIELDS
from placement.services.mirroring import unreadable


class UnreadableObjectSerializer(serializers.ModelSerializer[UnreadableObject]):
    class Meta:
        model = UnreadableObject
        fields = ["id", *KEY_FIELDS, "cause"]


class UnreadableObjects(Collection):
    """Objects that are in a cluster but cannot be decoded, each with the field at fault."""

    model = UnreadableObject
    serializer_class = UnreadableObjectSerializer
    filterset_class = filters(*KEY_FIELDS)

    def get_queryset(self) -> QuerySet[UnreadableObject]:
        if getattr(self, "swagger_fake_view", False):
            return super().get_queryset()
        return unreadable.visible(self.actor)
