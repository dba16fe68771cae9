import pytest

from foldwise.config.load import load_study
from foldwise.io.join.dataset import read_dataset


@pytest.fixture
def write_file(tmp_path):
    """A function that writes a file from lines of text, in which " | " stands for a tab."""

    def write_file(name, *lines):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(line.replace(" | ", "\t") + "\n" for line in lines), "utf-8")
        return path

    return write_file


@pytest.fixture
def make_config(write_file):
    """A function that loads a study of table.tsv and samples.tsv, with YAML for further keys."""

    def make_config(
        data="kind: continuous", outcome="positive: case", *extra_lines, sheet="samples.tsv"
    ):
        files = f"table: table.tsv, samples: {sheet}" if sheet else "table: table.tsv"
        lines = f"data: {{{files}, {data}}}", f"outcome: {{column: class, {outcome}}}"
        return load_study(write_file("study.yaml", *lines, *extra_lines))

    return make_config


@pytest.fixture
def read_study(make_config):
    return lambda *args, **kwargs: read_dataset(make_config(*args, **kwargs))


@pytest.fixture
def write_inputs(write_file):
    """A function that writes a sheet and a table of two genes; the first numbers the samples."""

    def write_inputs(ids="a b c d", labels="case control case control", sheet_ids=None, **columns):
        ids, labels, sheet_ids, *cells = (
            part.split() if isinstance(part, str) else part
            for part in (ids, labels, sheet_ids or ids, *columns.values())
        )
        numbers = [str(number) for number in range(1, len(ids) + 1)]
        table = ["gene", *ids], ["g1", *numbers], ["g2", *["50"] * len(ids)]
        write_file("table.tsv", *map("\t".join, table))
        rows = zip(sheet_ids, labels, *cells, strict=True)
        write_file("samples.tsv", *map("\t".join, [("sample_id", "class", *columns), *rows]))

    return write_inputs


@pytest.fixture
def get_finding_names():
    """A function that returns the names in the only finding whose text contains `phrase`."""

    def get_finding_names(dataset, phrase):
        [finding] = [finding for finding in dataset.findings if phrase in finding.text]
        return finding.names

    return get_finding_names
