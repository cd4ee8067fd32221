"""The demo: its sandbox and controls, the outages that it watches, and the story that it tells with them."""

from placement.services.demo.sandboxes import VERIFY, ZONE_ACTIONS, act, controls, running, story_of

__all__ = ["VERIFY", "ZONE_ACTIONS", "act", "controls", "running", "story_of"]
