"""Which evictions bring workloads back within their rules, and which pods must be left alone."""
