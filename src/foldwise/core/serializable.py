"""Base class of the types that an archive can contain. It has no foldwise imports."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self


class Serializable:
    """A dataclass that can be written to an archive.

    The names in the file are declared as class keywords, so a Python rename does not change the
    format: `serialized_name` for the type, and `serialized_fields` for each field whose name in
    the file differs from its name in Python.

    `is_private` and `private_fields` declare what holds data of single participants, and therefore
    never enters a file for sharing. A private field needs a default. Subclasses inherit both.
    """

    types: ClassVar[dict[str, type[Serializable]]] = {}
    """Every imported subclass, by its serialized name."""
    serialized_name: ClassVar[str]
    serialized_fields: ClassVar[Mapping[str, str]] = {}
    """Maps a Python field name to its name in the file. Subclasses inherit the entries."""
    is_private: ClassVar[bool] = False
    private_fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(
        cls,
        *,
        serialized_name: str,
        serialized_fields: Mapping[str, str] | None = None,
        is_private: bool | None = None,
        private_fields: tuple[str, ...] = (),
    ) -> None:
        existing = Serializable.types.get(serialized_name, cls)
        if existing.__qualname__ != cls.__qualname__:
            raise TypeError(
                f"serialized_name={serialized_name!r} of {cls.__qualname__} is already used by "
                f"{existing.__qualname__}"
            )
        cls.serialized_name = serialized_name
        cls.serialized_fields = {**cls.serialized_fields, **(serialized_fields or {})}
        cls.private_fields = (*cls.private_fields, *private_fields)
        if is_private is not None:
            cls.is_private = is_private
        Serializable.types[serialized_name] = cls

    def to_serialized(self) -> dict[str, Any]:
        """Return the constructor's fields, keyed by their names in the file."""
        names = (field.name for field in fields(self) if field.init)  # type: ignore[arg-type]
        return {self.serialized_fields.get(name, name): getattr(self, name) for name in names}

    @classmethod
    def from_serialized(cls, values: Mapping[str, Any]) -> Self:
        """Return an instance from `values`, which is keyed by the names in the file."""
        python_names = {stored: name for name, stored in cls.serialized_fields.items()}
        return cls(**{python_names.get(name, name): value for name, value in values.items()})


def strip_private_fields(content: Any) -> Any:
    """Return a copy of `content` in which every private field has its default.

    Raise `TypeError` if `content` contains an instance of a private type.
    """
    if isinstance(content, dict):
        return {key: strip_private_fields(item) for key, item in content.items()}
    if isinstance(content, list | tuple):
        return [item if type(item) is str else strip_private_fields(item) for item in content]
    if not isinstance(content, Serializable):
        return content
    if content.is_private:
        raise TypeError(f"{type(content).__name__} is private, and cannot be in a shared file")
    values = content.to_serialized()
    for name in content.private_fields:
        del values[content.serialized_fields.get(name, name)]
    return content.from_serialized(strip_private_fields(values))
