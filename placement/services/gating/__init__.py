"""Gating manifests against an ideal, a saved or a registered cluster, and saving a cluster for that.

Nothing here stores anything or changes a cluster. It may use `reports`, `mirroring` and `base`.
"""
