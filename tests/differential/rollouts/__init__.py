"""Holds the rollout simulation against the real controllers and scheduler, on seeded random workloads."""
