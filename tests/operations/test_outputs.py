"""The files that `predict` and `export` write, and those that they must not overwrite."""

import gzip

import pandas as pd
import pytest
from operations.runs import hash_results, install_startup_hook
from studies import StudyDirectory, run_foldwise, simulate_data

from foldwise.cli import main


@pytest.fixture
def predict_command(finished_study, monkeypatch, capsys):
    """A function that runs `foldwise predict` in this process and returns its output."""
    table, sheet = simulate_data(n=12, p=12, seed=5)
    StudyDirectory.write(
        finished_study.directory / "new", table.add_prefix("x", 0), sheet.add_prefix("x", 0)
    )
    monkeypatch.chdir(finished_study.directory)

    def run(output_name, *arguments, expect_success=True):
        exit_code = main(
            ["predict", "results/model.foldwise", "new/table.tsv", "--out", output_name, *arguments]
        )
        output = "".join(capsys.readouterr())
        assert (exit_code == 0) == expect_success, output
        return output

    return run


SHEET_ARGUMENTS = ("--samples", "new/samples.tsv")


@pytest.mark.parametrize(
    "output_name",
    [
        "table.tsv",
        "new/table.tsv",
        "results/predictions.tsv",
        "results/.foldwise/published.json.tsv",
        "results",
        "link.tsv",
    ],
)
def test_predict_does_not_overwrite_unrelated_files(predict_command, finished_study, output_name):
    (finished_study.directory / "link.tsv").symlink_to("samples.tsv")
    (finished_study.output_directory / ".foldwise/published.json.tsv").touch()
    before = hash_results(finished_study.directory)
    assert "would be lost" in predict_command(output_name, expect_success=False)
    assert hash_results(finished_study.directory) == before


def test_metrics_file_never_overwrites_input_or_unrelated_file(predict_command, finished_study):
    sheet = (finished_study.directory / "new/samples.tsv").rename("new.metrics.tsv")
    (finished_study.directory / "copy.metrics.tsv").write_text(
        (finished_study.output_directory / "metrics.tsv").read_text()
    )
    before = hash_results(finished_study.directory)
    assert "is one of the inputs" in predict_command(
        "new.tsv", "--samples", sheet.name, expect_success=False
    )
    assert "copy.metrics.tsv" in predict_command(
        "copy.tsv", "--samples", sheet.name, expect_success=False
    )
    assert hash_results(finished_study.directory) == before
    predict_command("new.tsv")
    assert hash_results(finished_study.directory).items() > before.items()


def test_predict_replaces_previous_output_and_removes_stale_metrics(
    predict_command, finished_study
):
    scored = finished_study.directory / "scored.tsv"
    metrics = finished_study.directory / "scored.metrics.tsv"
    for _ in range(2):
        predict_command("scored.tsv", *SHEET_ARGUMENTS)
    assert metrics.exists()
    predict_command("scored.tsv")
    assert "truth" not in scored.read_text()
    assert not metrics.exists()

    scored.write_text(scored.read_text().replace("\n", "\tmy note\n"))
    assert "would be lost" in predict_command("scored.tsv", expect_success=False)


def test_output_suffix_selects_format(predict_command, finished_study):
    predict_command("a.tsv", *SHEET_ARGUMENTS)
    expected_frame = pd.read_csv("a.tsv", sep="\t")
    for name, separator in {"b.csv": ",", "c.tsv.gz": "\t", "d.CSV.gz": ",", "e.txt": "\t"}.items():
        for _ in range(2):
            predict_command(name, *SHEET_ARGUMENTS)
        with gzip.open(name) if name.endswith(".gz") else open(name) as file:  # noqa: PTH123
            pd.testing.assert_frame_equal(pd.read_csv(file, sep=separator), expected_frame)
        assert (finished_study.directory / f"{name[0]}.metrics.tsv").exists()
    for name in ("f.xlsx", "f.parquet", "f.tsv.zip"):
        assert "End the name in .tsv" in predict_command(name, expect_success=False)


@pytest.mark.parametrize(
    "arguments",
    [["export", "--out", "lasso.foldwise"], ["predict", "new/table.tsv", "--out", "a.tsv"]],
)
def test_failed_write_leaves_files_unchanged(predict_command, finished_study, tmp_path, arguments):
    predict_command("a.tsv", *SHEET_ARGUMENTS)
    before = hash_results(finished_study.directory)
    code = """
        import resource
        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
    """
    env = install_startup_hook(tmp_path, code)
    env.pop("COVERAGE_PROCESS_CONFIG", None)  # coverage could not write its data file
    output = run_foldwise(
        arguments[0], "results/model.foldwise", *arguments[1:], expect_success=False, env=env
    )
    assert "File too large" in output
    assert hash_results(finished_study.directory) == before


@pytest.mark.parametrize(
    ("arguments", "names", "extension"),
    [
        (["export", "absent.foldwise"], ["x.csv", "x.zip", "x.skops"], ".foldwise"),
        (["adapt", "absent.foldwise", "absent.tsv"], ["x.tsv", "x.foldwise.gz"], ".foldwise"),
        (["predict", "absent.foldwise", "absent.tsv"], ["x.sav", "x.png", "x.7z"], ".tsv"),
        (["init", "absent.tsv"], ["x.json", "x.toml", "x.tsv"], ".yaml"),
    ],
)
def test_unsupported_extension_is_rejected_before_reading_inputs(
    tmp_path, monkeypatch, capsys, arguments, names, extension
):
    monkeypatch.chdir(tmp_path)
    for name in names:
        assert main([*arguments, "--out", name]) == 1
        assert f"End the name in {extension}" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
