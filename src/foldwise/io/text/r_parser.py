"""Parse .rds and .RData files, following "Serialization Formats" in "R Internals".

Nothing is evaluated: functions, formulas and byte code are skipped.
"""

import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from foldwise.core.messages import UserError
from foldwise.io import limits
from foldwise.io.text.compression import convert_parse_errors, open_decompressed

# R's SEXPTYPE codes.
_SYMBOL = 1
_ENVIRONMENT = 4
_STRING = 9
_LOGICAL = 10
_INTEGER = 13
_REAL = 14
_STRINGS = 16
_BYTE_CODE = 21
_POINTER = 22
_WEAK_REFERENCE = 23
_S4 = 25
_ALTREP = 238
_NULL = 254
_REFERENCE = 255
_PAIRLISTS = (2, 3, 5, 6, 17)
"""Pairlists and the types with the same layout: closures, promises, calls and `...`."""
_LISTS = (19, 20)
_SKIPPED_ITEM_SIZES = {7: 1, 8: 1, 15: 16, 24: 1}
"""Bytes per element of the skipped types: primitive functions, complex numbers and raw bytes."""
_CONSTANTS = (241, 242, 250, 251, 252, 253, _NULL)
_PACKAGES = (247, 248, 249)
# Byte code has separate codes for calls: without and with attributes, and the definition of and a
# reference to a repeated call.
_CALLS = (2, 6)
_CALLS_WITH_ATTRIBUTES = (239, 240)
_CALL_DEFINITION = 244
_CALL_REFERENCE = 243

_HAS_ATTRIBUTES = 1 << 9
_HAS_TAG = 1 << 10
_IS_LATIN1 = 1 << 14
_INTEGER_NA = -(2**31)


@dataclass(eq=False, slots=True)
class RValue:
    """A vector, a list or an object. The slots of an S4 object are its attributes."""

    numbers: np.ndarray | None = None
    """Numeric or logical elements. NA is NaN, also in an integer vector."""
    strings: list[str] | None = None
    """Character elements. NA is the empty string."""
    items: list[RValue] | None = None
    attributes: dict[str, RValue] = field(default_factory=dict)
    is_logical: bool = False

    def get_slot(self, *names: str) -> RValue:
        """Return the nested attribute at the path `names`, or `NULL` if there is none."""
        value = self
        for name in names:
            value = value.attributes.get(name, NULL)
        return value

    @property
    def classes(self) -> list[str]:
        return self.get_slot("class").strings or []

    @property
    def members(self) -> dict[str, RValue]:
        """The items of a list or an environment by name.

        An unnamed item's key is its 1-based index.
        """
        items = self.items or []
        names = self.get_slot("names").strings or [""] * len(items)
        pairs = enumerate(zip(names, items, strict=True), 1)
        return {name or str(index): item for index, (name, item) in pairs}


NULL = RValue()


def read_r_file(path: Path) -> RValue:
    """Return the object in an .rds file, or a named list of the objects in an .RData file."""
    with convert_parse_errors(path, "R file"), open_decompressed(path) as content:
        parser = _Parser(path, content)
        parser.read_header()
        value = parser.read_value()
        # The decompressor verifies its checksum only at the end of the stream.
        if content.read(1):
            raise ValueError("trailing bytes after the object")
        return value


def _build_named_list(members: list[tuple[str, RValue]]) -> RValue:
    names = RValue(strings=[name for name, _ in members])
    return RValue(items=[item for _, item in members], attributes={"names": names})


class _Parser:
    """Reads values sequentially, checking the size limits before each allocation."""

    def __init__(self, path: Path, content: IO[bytes]) -> None:
        self._path, self._content = path, content
        self._byte_count = self._element_count = 0
        self._references: list[RValue] = []
        """Symbols and environments, which are serialised once and then referenced by index."""

    def read_header(self) -> None:
        magic_bytes = self._read_bytes(2)
        if magic_bytes == b"RD":
            self._read_bytes(3)
            self._read_bytes(2)
        version = self._read_integer()
        _ = self._read_integer()
        _ = self._read_integer()
        if version == 3:
            self._read_bytes(self._read_length())  # the writer's encoding

    def read_value(self) -> RValue:
        return self._read_item(self._read_integer())

    def _record_size(self, byte_count: int = 0, element_count: int = 0) -> None:
        self._byte_count += byte_count
        self._element_count += element_count
        limits.validate_uncompressed_size(self._path, self._byte_count)
        if self._element_count > limits.MAX_R_ELEMENTS:
            raise UserError(
                f"{self._path}: contains more than {limits.MAX_R_ELEMENTS:,} strings and list "
                "items, the limit for an R file. Save only the required object, with saveRDS()."
            )

    def _read_bytes(self, byte_count: int) -> bytes:
        self._record_size(byte_count)
        data = self._content.read(byte_count)
        if len(data) != byte_count:
            raise EOFError
        return data

    def _read_integer(self) -> int:
        return struct.unpack(">i", self._read_bytes(4))[0]

    def _read_length(self) -> int:
        length = self._read_integer()
        if length == -1:
            return struct.unpack(">Q", self._read_bytes(8))[0]
        if length < 0:
            raise ValueError("negative vector length")
        return length

    def _read_string(self, flags: int) -> str:
        if flags & 0xFF != _STRING:
            raise ValueError("expected a CHARSXP")
        length = self._read_integer()
        data = self._read_bytes(max(length, 0))
        try:
            return data.decode("cp1252" if flags & _IS_LATIN1 else "utf-8")
        except UnicodeError:
            # R on Windows wrote strings in the native encoding without a flag.
            return data.decode("cp1252", errors="replace")

    def _read_strings(self) -> list[str]:
        length = self._read_length()
        self._record_size(element_count=length)
        return [self._read_string(self._read_integer()) for _ in range(length)]

    def _register_reference(self, value: RValue) -> RValue:
        self._references.append(value)
        return value

    def _read_item(self, flags: int) -> RValue:
        self._record_size(element_count=1)
        type_code = flags & 0xFF
        if type_code in _CONSTANTS:
            return NULL
        if type_code == _REFERENCE:
            return self._references[(flags >> 8 or self._read_integer()) - 1]
        if type_code == _SYMBOL:
            name = self._read_string(self._read_integer())
            # This symbol represents NULL in the slot of an S4 object.
            return self._register_reference(NULL if name == "\1NULL\1" else RValue(strings=[name]))
        if type_code in _PACKAGES:
            self._read_integer()
            self._read_strings()
            return self._register_reference(NULL)
        if type_code == _ENVIRONMENT:
            return self._read_environment()
        if type_code in _PAIRLISTS:
            return self._read_pairlist(flags)
        if type_code == _ALTREP:
            return self._read_altrep()
        value = self._read_payload(flags)
        if flags & _HAS_ATTRIBUTES:
            value.attributes = self.read_value().members
        return value

    def _read_payload(self, flags: int) -> RValue:
        type_code = flags & 0xFF
        if type_code == _REAL:
            return RValue(np.frombuffer(self._read_bytes(8 * self._read_length()), ">f8"))
        if type_code in (_LOGICAL, _INTEGER):
            integers = np.frombuffer(self._read_bytes(4 * self._read_length()), ">i4")
            is_na = integers == _INTEGER_NA
            numbers = np.where(is_na, np.nan, integers) if is_na.any() else integers
            return RValue(numbers, is_logical=type_code == _LOGICAL)
        if type_code == _STRINGS:
            return RValue(strings=self._read_strings())
        if type_code == _STRING:
            return RValue(strings=[self._read_string(flags)])
        if type_code in _LISTS:
            return RValue(items=[self.read_value() for _ in range(self._read_length())])
        if type_code in _SKIPPED_ITEM_SIZES:
            self._read_bytes(_SKIPPED_ITEM_SIZES[type_code] * self._read_length())
        elif type_code == _BYTE_CODE:
            self._read_integer()
            self._skip_byte_code()
        elif type_code == _POINTER:
            self._register_reference(NULL)
            self.read_value()
            self.read_value()
        elif type_code == _WEAK_REFERENCE:
            self._register_reference(NULL)
        elif type_code != _S4:
            raise ValueError("unknown SEXPTYPE")
        return RValue()

    def _read_pairlist(self, flags: int) -> RValue:
        """Return a pairlist as a named list. A final value that is not a pair has no tag."""
        members = []
        while flags & 0xFF in _PAIRLISTS:
            if flags & _HAS_ATTRIBUTES:
                self.read_value()
            tag = self.read_value().strings if flags & _HAS_TAG else None
            members.append((tag[0] if tag else "", self.read_value()))
            flags = self._read_integer()
        if flags & 0xFF != _NULL:
            members.append(("", self._read_item(flags)))
        return _build_named_list(members)

    def _read_environment(self) -> RValue:
        environment = self._register_reference(RValue())
        self._read_integer()  # the locked flag
        _parent, variables, buckets, _attributes = (self.read_value() for _ in range(4))
        pairlists = [variables, *(buckets.items or [])]
        bindings = _build_named_list(
            [member for pairlist in pairlists for member in pairlist.members.items()]
        )
        environment.items = bindings.items
        environment.attributes = bindings.attributes
        return environment

    def _read_altrep(self) -> RValue:
        """Expand an ALTREP vector: a sequence `1:n`, a deferred string conversion, or a wrapper."""
        class_info = self.read_value()
        state = self.read_value()
        attributes = self.read_value().members
        [name] = (class_info.items or [])[0].strings or []
        if name in ("compact_intseq", "compact_realseq") and state.numbers is not None:
            length, start, step = state.numbers.tolist()
            self._record_size(8 * abs(int(length)))
            return RValue(start + step * np.arange(int(length)), attributes=attributes)
        wrapped = (state.items or [NULL])[0]
        if name == "deferred_string" and wrapped.numbers is not None:
            self._record_size(element_count=len(wrapped.numbers))
            strings = ["" if np.isnan(x) else f"{x:.15g}" for x in wrapped.numbers.tolist()]
            return RValue(strings=strings, attributes=attributes)
        if name.startswith("wrap_"):
            return RValue(
                wrapped.numbers, wrapped.strings, wrapped.items, attributes, wrapped.is_logical
            )
        raise UserError(
            f"{self._path}: contains an ALTREP vector that only an R package can expand "
            f"({name[:40]}). Save it again with saveRDS(x, file, version = 2)."
        )

    def _skip_byte_code(self) -> None:
        self.read_value()
        for _ in range(self._read_length()):
            type_code = self._read_integer()
            if type_code == _BYTE_CODE:
                self._skip_byte_code()
            else:
                self._skip_constant(type_code)

    def _skip_constant(self, type_code: int) -> None:
        while type_code in (*_CALLS, *_CALLS_WITH_ATTRIBUTES, _CALL_DEFINITION):
            if type_code == _CALL_DEFINITION:
                _position = self._read_integer()
                type_code = self._read_integer()
            if type_code in _CALLS_WITH_ATTRIBUTES:
                self.read_value()
            self.read_value()  # the tag
            self._skip_constant(self._read_integer())
            type_code = self._read_integer()
        if type_code == _CALL_REFERENCE:
            self._read_integer()
        else:
            self.read_value()
