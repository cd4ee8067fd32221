"""The ways in: signing in, people, the API, notifications, and what probes and scrapers ask for."""

from django.contrib.auth.views import LogoutView
from django.urls import include, path

from dashboard.views import account, health, metrics, notifications, people, sign_in

urlpatterns = [
    path("sign-in/", sign_in.by_password, name="sign-in"),
    path("sign-in/oidc/", sign_in.to_provider, name="oidc"),
    path("sign-in/oidc/callback/", sign_in.from_provider, name="oidc-callback"),
    path("sign-in/<secret>/", sign_in.by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("account/", account.show, name="account"),
    path("tokens/<int:pk>/revoke/", account.revoke_token, name="revoke-token"),
    path("people/", people.index, name="people"),
    path("people/<int:pk>/", people.show, name="person"),
    path("people/<int:pk>/link/", people.make_link, name="person-link"),
    path("people/<int:pk>/switch/", people.switch, name="switch-person"),
    path("people/<int:pk>/remove/", people.remove, name="remove-person"),
    path("grants/<int:pk>/revoke/", people.revoke_grant, name="revoke-grant"),
    path("notifications/", notifications.index, name="notifications"),
    path("notifications/test/", notifications.send_test, name="test-notifications"),
    # The middleware answers these three before the host is checked.
    path("healthz", health.alive, name="alive"),
    path("readyz", health.ready, name="ready"),
    path("metrics", metrics.scrape, name="metrics"),
    path("api/v1/", include("dashboard.api.urls")),
]
