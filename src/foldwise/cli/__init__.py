"""The `foldwise` command. Subcommands are imported on demand, so that `--help` is fast."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from foldwise import __version__
from foldwise.core.disk import find_disk_error
from foldwise.core.messages import UserError
from foldwise.workflow.runner.locks import disable_hdf5_locks

_DATA_KEYS = (
    "format",
    "rank",
    "taxonomy",
    "layer",
    "worksheet",
    "decimal",
    "encoding",
    "date_order",
    "orientation",
    "id_column",
    "sum_by",
)


def _parse_positive_int(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive integer, got '{text}'")
    return int(text)


def _add_reader_options(add: Callable[..., object]) -> None:
    add("--mapping", type=Path, metavar="FILE", help="two columns: the table's names, the model's")
    add("--min-coverage", type=float, default=0.5, metavar="FRACTION", help="default: 0.5")
    add("--outcome", metavar="COLUMN", help="the outcome column; default: as in the study")
    add(
        "--class",
        dest="classes",
        action="append",
        metavar="CLASS=LABEL",
        help="the sheet's label for a class of the model; repeat it for each",
    )
    add(
        "--time",
        action="append",
        metavar="COLUMN",
        help="the survival time column; twice for that of events, then of the rest",
    )
    add("--time-start", metavar="COLUMN", help="the start date of follow-up; --time is its end")
    add("--event", metavar="LABEL", help="the label of an event; default: as in the study")
    add("--competing", action="append", metavar="LABEL", help="the label of a competing event")
    add("--entry", metavar="COLUMN", help="the entry time column, or `false` if there is none")
    for key in _DATA_KEYS:
        add(f"--{key.replace('_', '-')}", help=f"as data.{key} in a study file")
    for key, metavar in (("missing_values", "CODE"), ("verified_columns", "COLUMN")):
        help_text = f"as data.{key} in a study file"
        add(
            f"--{key.replace('_', '-')}",
            action="extend",
            nargs="+",
            metavar=metavar,
            help=help_text,
        )
    add("--shared-batches", action="store_true", help="the sheet's batch names are the study's")
    add("--load-estimators", action="store_true", help="trust and load model.skops")


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="foldwise", description="Leak-proof nested cross-validation for omics studies."
    )
    parser.add_argument("--version", action="version", version=f"foldwise {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text[0].upper() + text[1:] + ".")

    add = add_command("init", "inspect a table and its sheet, and write a study file").add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="a table, or NAME=TABLE for each assay; then the sheet",
    )
    add("--layer", help="as data.layer: a worksheet, an h5ad layer or an assay")
    add("--out", type=Path, default=Path("study.yaml"), help="default: study.yaml")

    add = add_command("check", "validate a study and estimate its jobs and resources").add_argument
    add("study", type=Path, nargs="?", help="default: the embedded example")

    run = add_command("run", "run a study, or resume an interrupted one")
    run.epilog = "Arguments after -- go to Snakemake."
    add = run.add_argument
    add("study", type=Path, nargs="?", help="default: the embedded example")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--replace", action="store_true", help="replace another study's results in DIR")
    add("--cores", type=_parse_positive_int, metavar="N", help="default: all")
    add("--profile", metavar="NAME", help="slurm, cluster-generic, or your own Snakemake profile")

    add = add_command("predict", "score new samples, labelled or not").add_argument
    add("file", type=Path, metavar="MODEL", help="a model.foldwise")
    add("tables", nargs="+", metavar="TABLE", help="a table, or NAME=TABLE for each assay")
    add("--out", type=Path, required=True, metavar="FILE", help=".tsv or .csv, either with .gz")
    add("--samples", type=Path, metavar="SHEET", help="for labels and covariates")
    add("--model", metavar="NAME", help="default: the primary model")
    add("--confidence", type=float, help="of conformal sets and intervals; default: the study's")
    add("--prevalence", type=float, metavar="FRACTION", help="for PPV and NPV")
    _add_reader_options(add)

    add = add_command("adapt", "adapt a model to a reference batch from a new site").add_argument
    add("file", type=Path, metavar="MODEL", help="a model.foldwise")
    add("tables", nargs="+", metavar="TABLE", help="the site's reference batch, as for predict")
    add("--out", type=Path, required=True, metavar="SITE.foldwise")
    add("--samples", type=Path, metavar="SHEET", help="labels of some or all, such as the controls")
    add("--prevalence", type=float, metavar="FRACTION", help="the expected fraction of positives")
    add("--kind", help="as data.kind, if the site's values are of another kind")
    _add_reader_options(add)

    add = add_command("export", "save one linear model, also for R or a spreadsheet").add_argument
    add("file", type=Path, metavar="MODEL", help="a model.foldwise")
    add("--model", default="lasso", metavar="NAME", help="default: lasso")
    add("--out", type=Path, required=True, metavar="FILE", help=".foldwise, .R or .xlsx")

    add = add_command("audit", "test a finished run for leakage").add_argument
    add("out", type=Path, metavar="DIR")
    add(
        "--folds",
        type=_parse_positive_int,
        default=3,
        metavar="N",
        help="folds to refit; default: 3",
    )
    return parser


def _describe_error(error: UserError | OSError, output_path: Path | None) -> str:
    path: Path | str = output_path.absolute() if output_path else "standard output"
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes again at exit, and would print this error a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        path = "standard output"
    if disk_error := find_disk_error(error, path):
        return str(disk_error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
    return str(error)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand in `argv` and return its exit code."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    separator_index = len(arguments)
    if "--" in arguments and arguments[0] == "run":
        separator_index = arguments.index("--")
    args = _build_parser().parse_args(arguments[:separator_index])
    args.snakemake = arguments[separator_index + 1 :]
    disable_hdf5_locks()
    try:
        command = import_module(f"foldwise.cli.{args.command}")
        exit_code = command.main(args) or 0
        sys.stdout.flush()
        return exit_code
    except (UserError, OSError) as error:
        message = _describe_error(error, getattr(args, "out", None))
    except MemoryError:
        message = "Out of memory. Use a machine with more memory, or a table with fewer features."
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command to resume.", file=sys.stderr)
        return 130
    print(f"Error: {message}", file=sys.stderr)
    return 1
