from django.conf import settings
from django.db import models
from django.utils import timezone


class Role(models.IntegerChoices):
    VIEWER = 1, "viewer"
    OPERATOR = 2, "operator"
    ADMIN = 3, "admin"


class Grant(models.Model):
    """A blank cluster or namespace means all of them."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="grants")
    role = models.PositiveSmallIntegerField(choices=Role.choices)
    cluster = models.CharField(max_length=63, blank=True)
    namespace = models.CharField(max_length=63, blank=True)

    class Meta:
        ordering = ["cluster", "namespace", "id"]
        constraints = [models.UniqueConstraint(fields=["user", "cluster", "namespace"], name="grant_identity")]

    def __str__(self) -> str:
        return f"{self.get_role_display()} of {self.cluster or 'all clusters'}, {self.namespace or 'all namespaces'}"


class Token(models.Model):
    """An API token or a one-time sign-in link. Only a hash of the secret is kept."""

    class Purpose(models.TextChoices):
        API = "api"
        SIGN_IN = "sign-in"

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    purpose = models.CharField(max_length=10, choices=Purpose.choices)
    digest = models.CharField(max_length=64, unique=True)
    # A token may do less than its user, never more.
    role = models.PositiveSmallIntegerField(choices=Role.choices, default=Role.ADMIN)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"token {self.pk}"
