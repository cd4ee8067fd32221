"""What can go wrong in a call to a cluster. No caller sees the client's or urllib3's exceptions."""


class KubeError(Exception):
    def __init__(self, message: str, status: int = 0, causes: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.causes = causes

    @property
    def lacks_permission(self) -> bool:
        """Admission control answers 403 too."""
        return self.status == 403 and " cannot " in str(self) and "admission" not in str(self).lower()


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
