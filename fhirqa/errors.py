"""The errors that reach users. Each message names the cause and, where there is one, the fix."""


class FhirqaError(Exception):
    """Base of every error that the package raises on purpose."""


class DataError(FhirqaError):
    """A file or model could not be read."""


class UsageError(FhirqaError):
    """The call itself is wrong: an unreadable time, no patient named among several."""


class FormError(UsageError):
    """A logical form does not parse or does not type-check."""


class ServerError(DataError):
    """One request failed. One that `is_temporary` is retried at once; one that `may_pass`, at the next question."""

    def __init__(
        self, reason: str, status: int = 0, may_pass: bool = False, is_temporary: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(reason)
        self.status, self.is_temporary, self.retry_after = status, is_temporary, retry_after
        self.may_pass = may_pass or is_temporary
