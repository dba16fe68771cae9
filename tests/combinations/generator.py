"""Draws a small study, with untidy data, from all the features of the study file.

To add a feature, write one function under `@register_option(probability)` in `study_options` or
`untidy_options`. Options apply in the order of their definition. Each has a separate random
stream, so a new one does not change the others' choices.
"""

from pathlib import Path

import yaml
from combinations import study_options, untidy_options  # noqa: F401  (registers the options)

# isort: split
from combinations import survival_options  # noqa: F401
from combinations.draw import OPTIONS, SINGLE_ASSAY, Draw, Random, has_several_assays, is_pooled


def draw_study(seed):
    """Return the `Draw` of `seed`. No file is written."""
    draw = Draw(seed)
    for function, probability, condition in OPTIONS:
        random = Random(seed, function.__name__)
        if random.flip(probability) and condition(draw):
            function(draw, random)
            draw.options.append(function.__name__)
    return draw


def build_section(draw, cohort):
    """Return the section of the study file that describes `cohort`."""
    tables = {
        name: {"table": cohort.get_table_file(name)}
        | (draw.assays[name].keys if cohort.role == "training" else {})
        | table.keys
        for name, table in cohort.tables.items()
    }
    section = {"samples": cohort.sheet_file} | cohort.keys
    return section | ({"assays": tables} if has_several_assays(draw) else tables[SINGLE_ASSAY])


def build_study_keys(draw):
    """Return the content of the study file."""
    data = [build_section(draw, cohort) for cohort in draw.get_cohorts("training")]
    cohorts = {cohort.name: build_section(draw, cohort) for cohort in draw.get_cohorts("further")}
    cohorts |= draw.keys.get("cohorts", {})
    return {"data": data if is_pooled(draw) else data[0]} | draw.keys | {"cohorts": cohorts}


def write_frame(frame, path, decimal="."):
    if path.suffix == ".xlsx":
        frame.to_excel(path, sheet_name="data")
    else:
        frame.to_csv(path, sep="\t", na_rep="NA", decimal=decimal)


def write_study(draw, directory: Path):
    """Write every file of `draw` into `directory`, and return the path of the study file."""
    directory.mkdir(parents=True, exist_ok=True)
    for cohort in draw.cohorts:
        write_frame(cohort.sheet.rename_axis("sample"), directory / cohort.sheet_file)
        for name, table in cohort.tables.items():
            frame = table.values.rename_axis(index="sample", columns="feature")
            frame = frame if table.keys.get("orientation") == "samples_in_rows" else frame.T
            decimal = "," if table.keys.get("decimal") == "comma" else "."
            write_frame(frame, directory / cohort.get_table_file(name), decimal)
    for file_name, frame in draw.side_files.items():
        write_frame(frame, directory / file_name)
    path = directory / "study.yaml"
    path.write_text(yaml.safe_dump(build_study_keys(draw), sort_keys=False))
    return path
