"""Holds the engine against the real Karpenter, Cluster Autoscaler and Argo Rollouts."""
