"""The errors that callers are expected to handle."""


class RnmfError(Exception):
    """Base of every error that rnmf raises on purpose."""


class InputError(RnmfError, ValueError):
    """The caller's data or settings cannot be used. The message says why and what to do.

    `fields` maps each field at fault, as a dotted path such as `holdout.share`, to its problem.
    """

    def __init__(
        self, message: str, field: str | None = None, *, fields: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.fields = fields or ({field: message} if field else {})


class LimitError(InputError):
    """The input is past a stated limit."""
