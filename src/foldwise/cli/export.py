"""`foldwise export`: save one linear model as a model file, an R function or a workbook."""

from argparse import Namespace

from foldwise.cli.outputs import validate_extension, validate_new_file, write_output
from foldwise.inference.export.files import EXPORT_EXTENSIONS, write_export
from foldwise.loaded_model import load_model


def main(args: Namespace) -> None:
    validate_extension(args.out, EXPORT_EXTENSIONS)
    validate_new_file(args.out)
    loaded_model = load_model(args.file)
    name = loaded_model.resolve_model_name(args.model)
    with write_output(args.out) as temporary_path:
        write_export(loaded_model.model, name, temporary_path, args.out.suffix)
    print(f"Wrote {name} alone: {args.out}")
