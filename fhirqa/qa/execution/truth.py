"""Logic of three values."""

Truth = bool | None  # None: the record cannot tell


def any_true(*truths: Truth) -> Truth:
    return True if True in truths else None if None in truths else False


def all_true(*truths: Truth) -> Truth:
    return False if False in truths else None if None in truths else True


def opposite(truth: Truth) -> Truth:
    return None if truth is None else not truth


def agreed(*truths: Truth) -> Truth:
    """What they all say, if they say the same."""
    return truths[0] if len(set(truths)) == 1 else None
