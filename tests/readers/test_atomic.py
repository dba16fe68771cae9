"""An atomic write replaces a file completely or not at all."""

import pytest

from foldwise.io.atomic import write_atomically


def test_a_failed_write_keeps_the_old_file_and_leaves_no_temporary_file(write_file, tmp_path):
    path = write_file("table.tsv", "old")
    with pytest.raises(RuntimeError), write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        raise RuntimeError
    assert path.read_text() == "old\n"
    assert list(tmp_path.iterdir()) == [path]


def test_a_symbolic_link_is_followed(write_file, tmp_path):
    target, symlink = write_file("table.tsv", "old"), tmp_path / "latest.tsv"
    symlink.symlink_to(target)
    with write_atomically(symlink) as temporary_path:
        temporary_path.write_text("new")
    assert symlink.is_symlink()
    assert target.read_text() == "new"
