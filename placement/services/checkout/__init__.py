"""Writes previewed changes where their workloads are defined, and proves each edit by rendering.

`writing.into` edits a checkout, and `chart_values.for_chart` gives the values that one chart reads. Both take paths,
so only commands may call them. Of the services, it may use `base`.
"""
