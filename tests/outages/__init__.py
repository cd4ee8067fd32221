"""Zones that die under the real node controller, and what the judgement of objectives said beforehand."""
