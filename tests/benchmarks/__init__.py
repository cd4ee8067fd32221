"""Timings against the download floor. Run with `python -m tests.benchmarks`; pytest collects nothing here."""
