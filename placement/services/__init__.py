"""One module a use case. Each takes an actor, checks its permission and writes the audit row."""
