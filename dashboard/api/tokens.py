from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, Input, filters, validated
from dashboard.api.people import RoleField
from placement.models import Token
from placement.services.accounts import people, tokens


class TokenSerializer(serializers.ModelSerializer[Token]):
    user = serializers.CharField(source="user.username")
    role = RoleField()

    class Meta:
        model = Token
        fields = ["id", "user", "name", "role", "created_at", "expires_at", "used_at"]


class IssuedTokenSerializer(TokenSerializer):
    token = serializers.CharField(help_text="The secret, which is never shown again.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "token"]


class NewToken(Input):
    user = serializers.CharField(default="", max_length=150, help_text="Default: the caller.")
    name = serializers.CharField(default="", allow_blank=True, max_length=100)
    role = RoleField(help_text="The most that it may do. It never does more than its user may.")
    days = serializers.IntegerField(default=tokens.DEFAULT_DAYS)


class Tokens(Collection):
    """Anyone manages their own while signed in. By token, only an admin of all clusters can create or revoke."""

    model = Token
    serializer_class = TokenSerializer
    filterset_class = filters("name", user="user__username")

    def get_queryset(self) -> QuerySet[Token]:
        return super().get_queryset() if getattr(self, "swagger_fake_view", False) else tokens.listed(self.actor)

    @extend_schema(request=NewToken, responses={201: IssuedTokenSerializer})
    def create(self, request: Request) -> Response:
        given = validated(NewToken, request.data)
        user = people.find(self.actor, given.pop("user") or self.actor.name)
        token, secret = tokens.issue(self.actor, user, **given)
        return Response({**TokenSerializer(token).data, "token": secret}, 201)

    def destroy(self, request: Request, pk: str) -> Response:
        tokens.revoke(self.actor, int(pk))
        return Response(status=204)
