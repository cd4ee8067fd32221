"""Why a change was not written."""

from enum import StrEnum

from placement.services.base.errors import Refused


class Cause(StrEnum):
    NOT_FOUND = "not-found"
    AMBIGUOUS = "ambiguous"
    DIFFERS_FROM_CLUSTER = "differs-from-cluster"
    MISSING_PROGRAM = "missing-program"
    CANNOT_RENDER = "cannot-render"
    CANNOT_EDIT = "cannot-edit"


class NotWritten(Refused):
    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause
