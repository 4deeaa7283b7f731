"""The errors that reach users. Each message names the cause and, where there is one, the fix."""


class FhirqaError(Exception):
    """Base of every error that the package raises on purpose."""


class DataError(FhirqaError):
    """A file or model could not be read."""


class UsageError(FhirqaError):
    """The call itself is wrong: an unreadable time, no patient named among several."""


class FormError(UsageError):
    """A logical form does not parse or does not type-check."""
