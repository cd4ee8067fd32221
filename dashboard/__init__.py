"""The Django project and the ways in: pages, the REST API and commands. No business rules live here."""
