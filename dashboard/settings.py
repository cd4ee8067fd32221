"""Embedded by default. DATABASE_URL and REDIS_URL switch to production; docs/deployment.md lists every variable."""

from pathlib import Path
from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

from dashboard.home import secret_key

env = environ.Env()
_CHECKOUT = Path(__file__).resolve().parent.parent


def _positive(name: str, default: float) -> float:
    text = env.str(name, "") or str(default)
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= 100_000:
        raise ImproperlyConfigured(f"{name} must be a number above 0 and up to 100000, not {text!r}.")
    return float(text)


if env.str("DATABASE_URL", ""):
    DATABASES = {"default": {**env.db_url("DATABASE_URL"), "CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}}
    SECRET_KEY = env.str("SECRET_KEY", "")
    if not SECRET_KEY:
        raise ImproperlyConfigured("With DATABASE_URL, SECRET_KEY must be set. Make one with: openssl rand -hex 32")
else:
    _home = Path(env.str("ZONEWISE_HOME", "") or user_data_path("zonewise")).expanduser().absolute()
    SECRET_KEY = env.str("SECRET_KEY", "") or secret_key(_home)
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": _home / "zonewise.sqlite3",
            "OPTIONS": {
                "transaction_mode": "IMMEDIATE",
                "timeout": 60,
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
            },
        }
    }

REDIS_URL = env.str("REDIS_URL", "")

CLUSTER_TIMEOUT_SECONDS = _positive("ZONEWISE_CLUSTER_TIMEOUT", 30)
HISTORY_DAYS = _positive("ZONEWISE_HISTORY_DAYS", 30)
LEASE_SECONDS = _positive("ZONEWISE_LEASE", 30)
ROLLBACK_SECONDS = _positive("ZONEWISE_ROLLBACK_DEADLINE", 90)
# Long enough for a node autoscaler to bring a node up.
GROWING_ROLLBACK_SECONDS = max(ROLLBACK_SECONDS, 600)
STALLED_ROLLOUT_SECONDS = _positive("ZONEWISE_STALLED_ROLLOUT", 600)
OUTAGE_PATIENCE_SECONDS = _positive("ZONEWISE_OUTAGE_PATIENCE", 600)
BUDGET_PATIENCE_SECONDS = _positive("ZONEWISE_BUDGET_PATIENCE", 30)

DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1", "localhost", *env.list("ALLOWED_HOSTS", default=[])]
if env.bool("ZONEWISE_HTTPS", False):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
# Cookies ignore ports, so the usual names would collide with any other Django site on 127.0.0.1.
SESSION_COOKIE_NAME = "zonewise_session"
CSRF_COOKIE_NAME = "zonewise_csrf"
CSRF_FAILURE_VIEW = "dashboard.views.errors.csrf_failure"
DATA_UPLOAD_MAX_MEMORY_SIZE = 2**20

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
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.middleware.Guard",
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
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "dashboard.api.paging.Pages",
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
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
    "ENUM_NAME_OVERRIDES": {
        "JobState": "placement.models.jobs.JobState",
        "ChangeState": "placement.models.Change.State",
        "ScheduleMode": "placement.models.Schedule.Mode",
        "DefaultMode": "placement.models.DefaultPolicy.Mode",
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
    "prune": {"task": "placement.tasks.prune", "schedule": 600.0, "options": {"expires": 600}},
}

LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # Its warnings quote the path of each refused request, and a sign-in link is a secret.
        "django": {"handlers": [], "level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
        "placement": {"level": env.str("ZONEWISE_LOG_LEVEL", "WARNING").upper()},
    },
}
