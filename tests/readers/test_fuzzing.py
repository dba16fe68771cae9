"""Corrupted files give a table or a clear error, within limits on memory and time."""

import gzip
import lzma
import os
import random
import re
import resource
import subprocess
import sys
import warnings
from pathlib import Path

import psutil
import pytest
from readers.lab_files import FILES

from foldwise.core.messages import UserError
from foldwise.io import read_table

R_DIRECTORY = Path(__file__).parent / "r"
NUMBERS = [0, 1, 2, 13, 14, 16, 19, 238, 254, 255, 2**16, 2**24, 2**31 - 1, 2**31, 2**32 - 1]
CELLS = ["", "NA", "-1", "0", "7", "1e999", "²", "x", '"', "#", "\t", "\n", "SeqId", "9" * 5000]
PYTHON_INTERNALS = re.compile(r"<class|Error\b|NoneType|ndarray|Traceback")


def corrupt_bytes(content, rng):
    content = bytearray(content)
    index = rng.randrange(len(content))
    match rng.randrange(4):
        case 0:
            content[index] = rng.randrange(256)
        case 1:
            content[index : index + 4] = rng.choice(NUMBERS).to_bytes(4, "big")
        case 2:
            del content[index : index + rng.choice([1, 4, 8, len(content)])]
        case _:
            content[index:index] = content[rng.randrange(len(content)) :][:16]
    return bytes(content)


def corrupt_lines(lines, rng):
    rows = [re.split(r" \| |\t|,", line) for line in lines]
    for _ in range(rng.randint(1, 3)):
        row = rng.choice(rows)
        index = rng.randrange(len(row))
        match rng.randrange(5):
            case 0:
                rows.insert(rng.randrange(len(rows)), list(row))
            case 1 if len(rows) > 1:
                rows.remove(row)
            case 2:
                del row[index + 1 :]
            case 3:
                rows = [other[:index] + other[index + 1 :] or [""] for other in rows]
            case _:
                row[index] = rng.choice(CELLS)
    return "".join("\t".join(row) + "\n" for row in rows).encode()


def generate_cases(iteration_count):
    """Yield the content of each corrupted file with its options for `read_table`."""
    rng = random.Random(0)
    objects = [
        (lzma.decompress(path.read_bytes()), path) for path in sorted(R_DIRECTORY.glob("*.rds"))
    ]
    objects.append((gzip.decompress((R_DIRECTORY / "expression.RData").read_bytes()), R_DIRECTORY))
    for _ in range(iteration_count):
        for content, path in objects:
            yield corrupt_bytes(content, rng), {"layer": "rna" if path.stem == "multi" else None}
        for name, lines in FILES.items():
            yield corrupt_lines(lines, rng), {"format": rng.choice([name, None])}


def run_fuzzer(path, iteration_count):
    """Read corrupted files at `path`. The file that causes a failure remains there."""
    memory_limit = psutil.Process().memory_info().vms + 3_000_000_000
    resource.setrlimit(resource.RLIMIT_AS, (memory_limit, memory_limit))
    warnings.simplefilter("error")
    for content, options in generate_cases(iteration_count):
        path.write_bytes(content)
        try:
            read_table(path, **options)
        except UserError as error:
            assert not PYTHON_INTERNALS.search(str(error)), error


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize("iteration_count", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_corrupted_files_end_in_clear_errors(tmp_path, iteration_count):
    command = [sys.executable, __file__, tmp_path / "case", str(iteration_count)]
    search_path = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
    subprocess.run(command, env=environment, check=True, timeout=60 + iteration_count)


if __name__ == "__main__":
    run_fuzzer(Path(sys.argv[1]), int(sys.argv[2]))
