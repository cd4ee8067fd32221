"""What can go wrong in a call to a cluster. No caller sees urllib3's exceptions."""


class KubeError(Exception):
    # From the details of the server's Status: the resource that it is about, and the fields that its causes name.
    resource = ""
    fields: tuple[str, ...] = ()

    def __init__(self, message: str, status: int = 0, causes: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.causes = causes

    @property
    def lacks_permission(self) -> bool:
        """Admission control answers 403 too."""
        return isinstance(self, MissingPermission)


class BadConfig(KubeError):
    """The kubeconfig or the in-cluster configuration cannot be used."""


class WrongCluster(KubeError):
    """The credentials lead to another cluster than the one that was registered."""


class Unreachable(KubeError):
    """No whole answer came. A write may or may not have been made."""


class Unauthorized(KubeError):
    pass


class Forbidden(KubeError):
    pass


class MissingPermission(Forbidden):
    """The credentials' roles do not allow the call, as opposed to admission control refusing what was sent."""


class WebhookDenied(Forbidden):
    """A webhook refused what was sent. `status` is the code that it chose, and means nothing."""


class WebhookFailed(KubeError):
    """The server could not ask a webhook that it must ask, and so did not make the write."""


class BudgetOverlap(KubeError):
    """More than one disruption budget covers the pod, so the server will not evict it."""


class NotFound(KubeError):
    pass


class Conflict(KubeError):
    pass


class Expired(KubeError):
    """The resourceVersion or continue token is too old to resume from."""


class TooManyRequests(KubeError):
    pass


class Unreadable(KubeError):
    """An object or a file is not what Kubernetes would have written."""


class MalformedObject(KubeError):
    """The answer came whole, but holds an object that cannot be decoded. Asking again will not help."""
