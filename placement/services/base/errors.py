"""Why a service did not do what it was asked. Pages, the API and commands each present these their own way."""


class ServiceError(Exception):
    """`code` is for programs, `status` is the HTTP status, and `field` names the input at fault, if one is.

    Where that input has parts, as the guards do, `part` names the one at fault.
    """

    code = "failed"
    status = 400

    def __init__(self, message: str, field: str = "", part: str = "") -> None:
        super().__init__(message)
        self.field = field
        self.part = part


class Invalid(ServiceError):
    code = "invalid"


class Forbidden(ServiceError):
    code = "forbidden"
    status = 403


class NotFound(ServiceError):
    code = "not-found"
    status = 404


class Conflict(ServiceError):
    code = "conflict"
    status = 409


class Refused(ServiceError):
    """The request is well formed, but doing it would cause harm or is not possible."""

    code = "refused"
    status = 422


class ClusterError(ServiceError):
    """The cluster could not be reached, or turned the request down."""

    code = "cluster-error"
    status = 424


class ClusterDown(ClusterError):
    """The kind of cluster error that may pass by itself."""
