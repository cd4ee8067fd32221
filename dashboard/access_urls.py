"""The ways in: signing in, people, the API, and what probes and scrapers ask for."""

from django.contrib.auth.views import LogoutView
from django.urls import include, path

from dashboard.views import health, sign_in

urlpatterns = [
    path("sign-in/", sign_in.explain, name="sign-in"),
    path("sign-in/<secret>/", sign_in.by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("healthz", health.alive, name="alive"),
    path("readyz", health.ready, name="ready"),
    path("api/v1/", include("dashboard.api.urls")),
]
