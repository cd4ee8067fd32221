"""A gate's answer for people and for the tools around a pull request. In each, text from a manifest stays text."""
