"""Holds today's code to what each release promised: its interfaces, and the data that it stored."""
