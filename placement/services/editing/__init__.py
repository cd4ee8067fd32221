"""Changes one workload's placement: previews, the apply job with its rollback, undo, and patches for Git.

Of the services, it may use `mirroring` and `base`.
"""
