"""Evidence for an auditor: how each objective fared over a period. `gathering.gather` is the way in."""
