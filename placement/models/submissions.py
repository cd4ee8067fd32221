from django.db import models
from django.utils import timezone


class Submission(models.Model):
    """A form that was sent lately, kept so that sending it again does not act again."""

    digest = models.CharField(max_length=64, primary_key=True)
    at = models.DateTimeField(default=timezone.now)
    # Blank while the form is being handled. Encrypted, with a key that only the same request can give.
    answer = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.digest
