"""A scrape, as Prometheus would read it."""

from django.test import Client
from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, token):
        reply = Client().get("/metrics", headers={"Authorization": f"Bearer {token}"})
        assert reply.status_code == 200
        self.text = reply.text
        self.samples = [each for family in text_string_to_metric_families(self.text) for each in family.samples]

    def values(self, name, **labels):
        return [
            each.value
            for each in self.samples
            if each.name == f"zonewise_{name}" and labels.items() <= each.labels.items()
        ]
