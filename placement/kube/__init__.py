"""The only code that talks to a cluster: read, decode, patch and evict, with errors of our own."""
