"""Typed settings, checked wherever they come from outside."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from nova_engine.errors import NovaError


class Settings(BaseModel):
    """The base of every group of settings. A group is immutable, and refuses unknown names and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Build the settings from a mapping, and raise a `NovaError` that names the first wrong value."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            cause = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"].lower()
            cause = cause.removeprefix("value error, ")
            raise NovaError(f"{'.'.join(map(str, first['loc']))}: {cause}.") from error

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some values changed. For a nested group, a mapping changes only the values it names."""
        values = self.model_dump()
        for name, value in changes.items():
            nested = isinstance(value, Mapping) and isinstance(values.get(name), dict)
            values[name] = values[name] | dict(value) if nested else value
        return self.parse(values)
