"""The model of the scheduler: frozen values in, values with reasons out. No Django, I/O or clock."""
