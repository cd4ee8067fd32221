"""Embedded by default. DATABASE_URL and REDIS_URL switch to production; docs/settings.md lists every variable."""

import secrets
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

from dashboard import environment as env
from dashboard.home import private_database, secret_key
from placement import process

_CHECKOUT = Path(__file__).resolve().parent.parent
_home = Path(env.text("ZONEWISE_HOME") or user_data_path("zonewise")).expanduser().absolute()

if process.stores_nothing.is_set():
    DATABASES: dict[str, Any] = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
    SECRET_KEY = secrets.token_urlsafe()
elif env.text("DATABASE_URL"):
    _postgres = env.postgres("DATABASE_URL")
    # Without these, a database host that has vanished holds a thread for as long as the kernel keeps trying.
    _patience = {"connect_timeout": 5, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
    _postgres["OPTIONS"] = _patience | {"application_name": "zonewise"} | _postgres.get("OPTIONS", {})
    DATABASES = {"default": {**_postgres, "CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}}
    SECRET_KEY = env.required("SECRET_KEY", "DATABASE_URL", "Make one with: openssl rand -hex 32")
else:
    _database = private_database(_home)
    _durability = "OFF" if process.stores_for_this_run.is_set() else "FULL"
    SECRET_KEY = env.text("SECRET_KEY") or secret_key(_home)
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": _database,
            "OPTIONS": {
                "transaction_mode": "IMMEDIATE",
                "timeout": 60,
                "init_command": f"PRAGMA journal_mode=WAL; PRAGMA synchronous={_durability}",
            },
        }
    }

REDIS_URL = env.redis("REDIS_URL")

CLUSTER_TIMEOUT_SECONDS = env.positive("ZONEWISE_CLUSTER_TIMEOUT", 30)
HISTORY_DAYS = env.positive("ZONEWISE_HISTORY_DAYS", 30)
EVIDENCE_DAYS = env.positive("ZONEWISE_EVIDENCE_DAYS", 400)
LARGE_CLUSTER_PODS = env.whole("ZONEWISE_LARGE_CLUSTER", 2000, "pods")
LEASE_SECONDS = env.positive("ZONEWISE_LEASE", 30)
ROLLBACK_SECONDS = env.positive("ZONEWISE_ROLLBACK_DEADLINE", 90)
# Long enough for a node autoscaler to bring a node up.
GROWING_ROLLBACK_SECONDS = max(ROLLBACK_SECONDS, 600)
STALLED_ROLLOUT_SECONDS = env.positive("ZONEWISE_STALLED_ROLLOUT", 600)
OUTAGE_PATIENCE_SECONDS = env.positive("ZONEWISE_OUTAGE_PATIENCE", 600)
BUDGET_PATIENCE_SECONDS = env.positive("ZONEWISE_BUDGET_PATIENCE", 30)

PUBLIC_URL = env.origin("ZONEWISE_URL")
API_REQUESTS_A_MINUTE = env.whole("ZONEWISE_API_RATE", 3000, "requests a minute")

NOTIFY_URLS = env.text("ZONEWISE_NOTIFY")
NOTIFY_AFTER_SECONDS = env.whole("ZONEWISE_NOTIFY_AFTER", 900, "seconds")
NOTIFY_SEVERITY = env.choice("ZONEWISE_NOTIFY_SEVERITY", "warning", ("critical", "warning"))

OIDC_ISSUER = env.issuer("ZONEWISE_OIDC_ISSUER")
OIDC_CLIENT_ID = env.text("ZONEWISE_OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = env.text("ZONEWISE_OIDC_CLIENT_SECRET")
OIDC_AUTH_METHOD = env.choice(
    "ZONEWISE_OIDC_AUTH_METHOD", "auto", ("auto", "client_secret_basic", "client_secret_post")
)
OIDC_GROUP_GRANTS = env.group_grants("ZONEWISE_OIDC_GROUPS")
OIDC_GROUPS_CLAIM = env.text("ZONEWISE_OIDC_GROUPS_CLAIM", "groups")
OIDC_SCOPES = env.text("ZONEWISE_OIDC_SCOPES").replace(",", " ").split()
OIDC_NAME = env.text("ZONEWISE_OIDC_NAME", "single sign-on")
OIDC_SESSION_HOURS = env.positive("ZONEWISE_OIDC_SESSION_HOURS", 12)
OIDC_ONLY = env.switch("ZONEWISE_OIDC_ONLY", False)
if OIDC_ISSUER:
    env.required("ZONEWISE_OIDC_CLIENT_ID", "ZONEWISE_OIDC_ISSUER", "Register Zonewise with the provider to get one.")
    env.required("ZONEWISE_OIDC_GROUPS", "ZONEWISE_OIDC_ISSUER", "It says who gets in, as in platform=admin;*=viewer.")
elif OIDC_CLIENT_ID or OIDC_ONLY:
    env.required(
        "ZONEWISE_OIDC_ISSUER", "ZONEWISE_OIDC_CLIENT_ID or ZONEWISE_OIDC_ONLY", "It is the provider's issuer URL."
    )

DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *env.hosts("ALLOWED_HOSTS")]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).netloc.removesuffix(f":{urlsplit(PUBLIC_URL).port}"))
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
ASSUME_HTTPS = env.switch("ZONEWISE_ASSUME_HTTPS", False)
HTTPS = env.switch("ZONEWISE_HTTPS", ASSUME_HTTPS or PUBLIC_URL.startswith("https:"))
if ASSUME_HTTPS and (not HTTPS or PUBLIC_URL.startswith("http:")):
    raise ImproperlyConfigured(
        "With ZONEWISE_ASSUME_HTTPS, ZONEWISE_URL must be https:// and ZONEWISE_HTTPS not false."
    )
# A balancer that adds no X-Forwarded-Proto adds no X-Forwarded-For either, so that header is the client's own word.
TRUSTED_PROXIES = env.whole("ZONEWISE_PROXIES", int(HTTPS and not ASSUME_HTTPS), "proxies")
# Under a year, because browsers' preload list, which is hard to leave, takes a site only from a year up.
_hsts_seconds = env.whole("ZONEWISE_HSTS_SECONDS", 180 * 86400, "seconds")
if HTTPS:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = _hsts_seconds
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
elif TRUSTED_PROXIES:
    raise ImproperlyConfigured("ZONEWISE_PROXIES needs ZONEWISE_HTTPS=true: without it, no proxy's headers are read.")
# Cookies ignore ports, so the usual names would collide with any other Django site on 127.0.0.1.
SESSION_COOKIE_NAME = "zonewise_session"
CSRF_COOKIE_NAME = "zonewise_csrf"
CSRF_FAILURE_VIEW = "dashboard.views.errors.csrf_failure"
DATA_UPLOAD_MAX_MEMORY_SIZE = 2**20
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
# Holds only the API's request counts, one entry a user.
CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 10_000}}}

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "placement",
    "dashboard",
]
if process.stores_for_this_run.is_set():
    # Making the tables as they are now takes a fraction of the time that their history does.
    MIGRATION_MODULES = {app.rpartition(".")[2]: None for app in INSTALLED_APPS}
MIDDLEWARE = [
    "dashboard.middleware.log_requests",
    "dashboard.middleware.answer_probes",
    "dashboard.middleware.assume_https",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.middleware.guard",
    "dashboard.posting.act_once",
    "dashboard.middleware.limit_waiting",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "dashboard.urls"
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
MESSAGE_STORAGE = "django.contrib.messages.storage.cookie.CookieStorage"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside the dashboard package.
        "DIRS": [_CHECKOUT / "templates"] if (_CHECKOUT / "manage.py").exists() else [],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["dashboard.templatetags.zonewise"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = "/static/"
# Served straight from the packages, so that no installation needs a collectstatic step.
WHITENOISE_USE_FINDERS = True

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "dashboard.api.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_THROTTLE_CLASSES": ["dashboard.api.throttling.RequestsAMinute"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "dashboard.api.paging.Pages",
    # The schema describes the routes. DRF's answer to OPTIONS fails on a view that has no one serializer.
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "dashboard.api.schema.Schema",
    "EXCEPTION_HANDLER": "dashboard.api.errors.handle",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Zonewise",
    "DESCRIPTION": "Zone placement of Kubernetes workloads. A request that starts a job gets 202 and the job.",
    "VERSION": "1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    # Swagger UI draws a long list only as it is scrolled, so the browser's own search would miss most routes.
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None, "filter": True},
    "ENUM_NAME_OVERRIDES": {
        "JobState": "placement.models.jobs.JobState",
        "ChangeState": "placement.models.Change.State",
        "ScheduleMode": "placement.models.Schedule.Mode",
        "DefaultMode": "placement.models.DefaultPolicy.Mode",
        "NotificationState": "placement.models.Notification.State",
        "ScopeStatus": "placement.services.objectives.targets.STATUSES",
        "PlanState": "placement.models.Plan.State",
    },
}

CELERY_BROKER_URL = REDIS_URL or "memory://localhost/"
CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_connect_timeout": 3} if REDIS_URL else {"polling_interval": 0.05}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_REDIRECT_STDOUTS = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
# Jobs spend their time waiting for pods, so many threads keep them from holding polls up.
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = 48
# Schedules are rows in our tables, so beat has nothing worth a file.
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"
CELERY_BEAT_SCHEDULE = {
    "tick": {"task": "placement.tasks.tick", "schedule": 1.0, "options": {"expires": 10}},
    "notify": {"task": "placement.tasks.notify", "schedule": 2.0, "options": {"expires": 10}},
    "prune": {"task": "placement.tasks.prune", "schedule": 600.0, "options": {"expires": 600}},
}

LOG_FORMAT = env.choice("ZONEWISE_LOG_FORMAT", "text", ("text", "json"))
_log_level = env.choice("ZONEWISE_LOG_LEVEL", "warning", ("debug", "info", "warning", "error")).upper()
LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"text": {"()": "dashboard.logs.TextFormatter"}, "json": {"()": "dashboard.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT}},
    # Libraries stay at WARNING whatever the level, because below it they print requests with their headers.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # Its warnings quote the path of each refused request, and a sign-in link is a secret.
        "django": {"handlers": [], "level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
        # Its warnings quote destinations. Failed deliveries are logged by us.
        "apprise": {"propagate": False},
        "placement": {"level": _log_level},
        "dashboard": {"level": _log_level},
    },
}
