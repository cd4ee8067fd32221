"""Holds the model against the real kube-scheduler, on seeded random clusters."""
