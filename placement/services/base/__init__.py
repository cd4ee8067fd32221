"""What every service needs: access, audit, jobs, leases, errors, and help with the database, YAML and time.

It uses no other package of services.
"""
