"""The container format of `model.foldwise`: a zip of one JSON document and `.npy` arrays.

Loading executes no code. docs/model-file.md specifies the format.
"""

import json
import zipfile
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.core.messages import UserError
from foldwise.core.serializable import Serializable

FORMAT_VERSION = 3
MAX_BYTES = 64 << 30
MAX_COMPRESSION_RATIO = 20
"""Archives are written uncompressed. The ratio allows for one that another program repacked."""
_RATIO_EXEMPT_BYTES = 20_000_000
_INDEX_FILENAME = "index.json"

type Migration = Callable[[dict[str, Any]], dict[str, Any]]
"""Converts one type's serialized fields from an earlier format version to the current one."""
type Migrations = Mapping[str, Migration]
"""The migrations of one format version, by serialized type name."""


def write_archive(path: Path, content: Any) -> None:
    """Write `content` to `path` deterministically, storing each distinct array object once."""
    arrays: dict[int, tuple[str, np.ndarray]] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "UO":
                return {"$text": value.tolist()}
            name, _ = arrays.setdefault(id(value), (f"arrays/{len(arrays)}.npy", value))
            return {"$array": name}
        if isinstance(value, Serializable):
            return {"$type": value.serialized_name} | encode(value.to_serialized())
        if isinstance(value, dict):
            # Keys can be user-defined class or column names, so escape the "$" marker prefix.
            return {("$" + k if k.startswith("$") else k): encode(v) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [item if type(item) is str else encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    index = {"format": "foldwise", "version": FORMAT_VERSION, "content": encode(content)}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX_FILENAME), json.dumps(index))
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), allow_pickle=False)


def read_archive(path: Path, migrations: Mapping[int, Migrations] | None = None) -> Any:
    """Return the content of the archive at `path`.

    `migrations` maps each earlier format version to migrations for the types that have changed.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            _validate_uncompressed_size(path, archive)
            index = json.loads(archive.read(_INDEX_FILENAME))
            if index["version"] > FORMAT_VERSION:
                raise UserError(
                    f"{path}: has format version {index['version']}, and this foldwise reads up "
                    f"to {FORMAT_VERSION}. Upgrade foldwise."
                )
            version_migrations = (migrations or {}).get(index["version"], {})
            return _decode_content(index["content"], archive, version_migrations)
    except UserError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    except Exception:  # corruption can raise almost any error of zipfile, json or numpy
        raise build_corrupt_archive_error(path) from None


def _validate_uncompressed_size(path: Path, archive: zipfile.ZipFile) -> None:
    byte_count = sum(member.file_size for member in archive.infolist())
    if byte_count > MAX_BYTES:
        raise UserError(f"{path}: uncompressed size exceeds {MAX_BYTES >> 30} GiB.")
    if byte_count > max(_RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size):
        raise UserError(
            f"{path}: unpacks to {byte_count:,} bytes, more than the limit of "
            f"{MAX_COMPRESSION_RATIO} times its size. Use the file as foldwise wrote it."
        )


def build_corrupt_archive_error(path: Path) -> UserError:
    return UserError(
        f"{path}: is damaged, or is not a file that foldwise wrote. Copy it again, or rerun the "
        "study."
    )


def _decode_content(content: Any, archive: zipfile.ZipFile, migrations: Migrations) -> Any:
    @cache
    def read_array(name: str) -> np.ndarray:
        with archive.open(name) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # zipfile verifies the checksum only at the end of an entry
        return array

    return _decode_value(content, read_array, migrations)


def _decode_value(
    value: Any, read_array: Callable[[str], np.ndarray], migrations: Migrations
) -> Any:
    if isinstance(value, list):
        return [
            item if type(item) is str else _decode_value(item, read_array, migrations)
            for item in value
        ]
    if not isinstance(value, dict):
        return value
    if "$text" in value:
        return np.array(value["$text"], dtype=object)
    if "$array" in value:
        return read_array(value["$array"])
    items = {
        key.removeprefix("$"): _decode_value(item, read_array, migrations)
        for key, item in value.items()
        if key != "$type"
    }
    if "$type" not in value:
        return items
    if migrate := migrations.get(value["$type"]):
        items = migrate(items)
    return Serializable.types[value["$type"]].from_serialized(items)
