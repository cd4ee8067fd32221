from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import links
from dashboard.api.base import Collection, Input, filters, validated
from dashboard.api.names import NamingInput, reply_with_warnings, take_name_check, with_warnings
from placement.models import Grant, Role
from placement.services.accounts import people, tokens
from placement.services.base.access import ROLES


class RoleField(serializers.ChoiceField):
    """By name, where the database has a number."""

    def __init__(self, **options: Any) -> None:
        super().__init__(list(ROLES), **options)

    def to_internal_value(self, data: Any) -> Any:
        return ROLES[super().to_internal_value(data)]

    def to_representation(self, value: Any) -> str:
        return str(Role(value).label)


class GrantSerializer(serializers.ModelSerializer[Grant]):
    user = serializers.CharField(source="user.username")
    role = RoleField()

    class Meta:
        model = Grant
        fields = ["id", "user", "role", "cluster", "namespace", "from_groups"]


class UserSerializer(serializers.ModelSerializer[User]):
    enabled = serializers.BooleanField(source="is_active")
    has_password = serializers.BooleanField(source="has_usable_password")
    uses_provider = serializers.SerializerMethodField()
    grants = GrantSerializer(many=True)

    class Meta:
        model = User
        fields = ["id", "username", "enabled", "has_password", "uses_provider", "last_login", "grants"]

    def get_uses_provider(self, user: User) -> bool:
        return people.uses_provider(user)


class Scope(NamingInput):
    role = RoleField()
    cluster = serializers.CharField(default="", allow_blank=True, max_length=63, help_text="Default: all.")
    namespace = serializers.CharField(default="", allow_blank=True, max_length=63, help_text="Default: all.")


class NewUser(Scope):
    username = serializers.CharField(max_length=150)


class NewGrant(Scope):
    user = serializers.CharField(max_length=150)


class UserSettings(Input):
    enabled = serializers.BooleanField()


class LinkSerializer(serializers.Serializer[Any]):
    link = serializers.CharField()


class Users(Collection):
    """Admins of all clusters see and manage everyone. Anyone else sees only their own user."""

    model = User
    serializer_class = UserSerializer
    filterset_class = filters("username")

    def get_queryset(self) -> QuerySet[User]:
        return super().get_queryset() if getattr(self, "swagger_fake_view", False) else people.listed(self.actor)

    @extend_schema(request=NewUser, responses={201: with_warnings(UserSerializer)})
    def create(self, request: Request) -> Response:
        given = validated(NewUser, request.data)
        name_check = take_name_check(given)
        user = people.add(self.actor, name_check=name_check, **given)
        return reply_with_warnings(UserSerializer(user).data, name_check, 201)

    @extend_schema(request=UserSettings)
    def partial_update(self, request: Request, pk: str) -> Response:
        user = self.get_object()
        people.set_enabled(self.actor, user, **validated(UserSettings, request.data))
        return Response(UserSerializer(user).data)

    def destroy(self, request: Request, pk: str) -> Response:
        people.remove(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses={201: LinkSerializer})
    @action(detail=True, methods=["post"])
    def link(self, request: Request, pk: str) -> Response:
        """A one-time sign-in link, after which the user can choose a password."""
        secret = tokens.issue_link(self.actor, self.get_object())
        return Response({"link": links.invitation(links.site(request), secret)}, 201)


class Grants(Collection):
    """A blank cluster or namespace means all of them."""

    model = Grant
    serializer_class = GrantSerializer
    filterset_class = filters("cluster", "namespace", user="user__username")

    def get_queryset(self) -> QuerySet[Grant]:
        return super().get_queryset().select_related("user")

    @extend_schema(request=NewGrant, responses={201: with_warnings(GrantSerializer)})
    def create(self, request: Request) -> Response:
        """Replaces the role that the user was given for the same cluster and namespace."""
        self.actor.require(Role.ADMIN)
        given = validated(NewGrant, request.data)
        name_check = take_name_check(given)
        grant = people.grant(self.actor, people.find(self.actor, given.pop("user")), name_check=name_check, **given)
        return reply_with_warnings(GrantSerializer(grant).data, name_check, 201)

    def destroy(self, request: Request, pk: str) -> Response:
        people.revoke(self.actor, self.get_object())
        return Response(status=204)
