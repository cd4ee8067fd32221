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
    # Comes from the identity provider's groups, and is worked out anew at each sign-in.
    from_groups = models.BooleanField(default=False)

    class Meta:
        ordering = ["cluster", "namespace", "id"]
        constraints = [
            models.UniqueConstraint(fields=["user", "cluster", "namespace", "from_groups"], name="grant_identity")
        ]

    def __str__(self) -> str:
        return f"{self.get_role_display()} of {self.cluster or 'all clusters'}, {self.namespace or 'all namespaces'}"


class Token(models.Model):
    """An API token or a one-time sign-in link. Only a hash of the secret is kept."""

    class Purpose(models.TextChoices):
        API = "api"
        SIGN_IN = "sign-in"

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    purpose = models.CharField(max_length=10, choices=Purpose.choices)
    name = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True)
    # A token may do less than its user, never more.
    role = models.PositiveSmallIntegerField(choices=Role.choices, default=Role.ADMIN)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"token {self.pk} ({self.name})" if self.name else f"token {self.pk}"

    @property
    def expired(self) -> bool:
        return self.expires_at <= timezone.now()


class Identity(models.Model):
    """Ties a user to an OIDC provider's account. Names and addresses can be changed or reused, so they never do."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identity")
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="identity_identity")]

    def __str__(self) -> str:
        return f"subject {self.subject} at {self.issuer}"


class SignInAttempt(models.Model):
    """One that failed or is under way. Keyed hashes only, since people type passwords into the name field."""

    name = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"attempt {self.pk}"
