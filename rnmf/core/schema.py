"""The base of every typed group of settings that callers fill in."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from rnmf.core.errors import InputError


class Schema(BaseModel):
    """Immutable settings that refuse unknown fields."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, raising an `InputError` that names each bad field."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fields = {
                ".".join(map(str, fault["loc"])): cls._explain(fault) for fault in error.errors()
            }
            message = "; ".join(f"{name}: {why}" if name else why for name, why in fields.items())
            raise InputError(message, fields=fields) from None

    @classmethod
    def _explain(cls, fault: Mapping[str, Any]) -> str:
        if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
            return f"not accepted here; the choices are {', '.join(cls.model_fields)}"
        return str(fault["msg"]).removeprefix("Value error, ")
