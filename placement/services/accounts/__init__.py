"""Who can sign in: users, their grants, passwords, tokens and single sign-on.

Of the services, it may use `mirroring` and `base`.
"""
