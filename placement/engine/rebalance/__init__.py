"""Which evictions bring workloads back within their rules, and which pods must be left alone.

It may use `objectives` and the packages below that, but not `findings`.
"""
