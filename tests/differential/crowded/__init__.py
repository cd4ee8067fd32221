"""Preemption, attach limits and the packing profile, held against the real scheduler on nearly full nodes."""
