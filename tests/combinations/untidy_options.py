"""Options that make the data untidy, and vary the layout of its files."""

import numpy as np
import pandas as pd
from combinations.draw import (
    SITES,
    append_samples,
    has_classes,
    has_further_cohort,
    has_several_assays,
    is_pooled,
    register_option,
)

# Untidy data


def choose_subset(draw, random, roles=("training", "further", "new")):
    """Return a cohort and the ids of all its samples or, in an unpooled study, of one site."""
    cohort = random.choose(*draw.get_cohorts(*roles))
    if cohort.role == "training" and not is_pooled(draw):
        return cohort, cohort.sheet.index[cohort.sheet["site"] == random.choose(*SITES)]
    return cohort, cohort.sheet.index


def choose_columns(random, table):
    """Return a few features of `table`, often among those that carry the signal."""
    columns = table.values.columns
    return random.sample(columns[: random.choose(4, len(columns))], random.choose(1, 1, 3))


@register_option(0.35, lambda draw: draw.labels)
def remove_class_from_subsets(draw, random):
    for roles in (["training"], ["further", "new"]):
        cohort, ids = choose_subset(draw, random, roles)
        removed, replacement = random.sample(draw.labels, 2)
        cohort.sheet.loc[ids, "y"] = cohort.sheet.loc[ids, "y"].replace(removed, replacement)


@register_option(0.15, lambda draw: draw.labels)
def make_class_rare(draw, random):
    rare, common = random.sample(draw.labels, 2)
    for cohort in draw.cohorts:
        ids = cohort.sheet.index[cohort.sheet["y"] == rare]
        cohort.sheet.loc[random.sample(ids, len(ids) * 3 // 5), "y"] = common


@register_option(0.5, lambda draw: not has_classes(draw))
def tie_outcomes(draw, random):
    """Round the outcome or the times coarsely, rescale them, and make them constant in a subset."""
    column, factor = "y" if draw.task == "regression" else "months", random.choose(1, 1, 1e-3, 1e4)
    for cohort in draw.cohorts:
        cohort.sheet[column] = cohort.sheet[column].map(lambda x: (x // 8 + 1) * 8 * factor)
    if "horizons" in draw.keys["outcome"]:
        draw.keys["outcome"]["horizons"] = [12 * factor]
    cohort, ids = choose_subset(draw, random)
    cohort.sheet.loc[ids, column] = 16 * factor


@register_option(0.15, lambda draw: "family" not in draw.training_sheet)
def add_tiny_site(draw, random):
    sheet = draw.get_cohorts("training")[0].sheet
    sheet.loc[random.sample(sheet.index, random.choose(1, 3)), "site"] = "outpost"


@register_option(0.4)
def remove_covariate_level(draw, random):
    for roles in (["training"], ["further", "new"]):
        cohort, ids = choose_subset(draw, random, roles)
        cohort.sheet.loc[ids, random.choose("sex", "smoking")] = random.choose("F", "never")


@register_option(0.25)
def add_unseen_levels(draw, random):
    for cohort in draw.cohorts:
        ids = random.sample(cohort.sheet.index, 1)
        cohort.sheet.loc[ids, ["smoking", "run"]] = [f"pipe-{cohort.name}", f"r-{cohort.name}"]


@register_option(0.3)
def blank_sheet_cells(draw, random):
    for cohort in draw.cohorts:
        for column in random.sample(["y", "age", "sex", "smoking"], 2):
            cohort.sheet.loc[random.sample(cohort.sheet.index, 3), column] = None


@register_option(0.15)
def blank_sheet_column(draw, random):
    cohort, ids = choose_subset(draw, random)
    columns = ["age", "smoking"] + ["y"] * (cohort.role != "training")
    cohort.sheet.loc[ids, random.choose(*columns)] = None


@register_option(0.35)
def blank_values(draw, random):
    fraction = random.choose(0.02, 0.15)
    for table in draw.get_tables("training", "further", "new"):
        table.values = table.values.mask(random.numpy.random(table.values.shape) < fraction)


@register_option(0.5)
def flatten_features(draw, random):
    """Make features all NA, all zero or constant, in a cohort or at a site."""
    for cohort, ids in (choose_subset(draw, random) for _ in range(3)):
        table = random.choose(*cohort.tables.values())
        value = random.choose(np.nan, np.nan, 0.0, float(table.values.max().min()))
        table.values.loc[ids, choose_columns(random, table)] = value


@register_option(0.2)
def flatten_features_everywhere(draw, random):
    name = random.choose(*draw.assays)
    columns = random.sample(draw.assays[name].features, 2)
    for cohort in draw.cohorts:
        cohort.tables[name].values[columns] = [np.nan, 1.0]


@register_option(0.12)
def blank_sample(draw, random):
    for cohort in draw.cohorts:
        table = random.choose(*cohort.tables.values())
        if len(table.values) > 2:
            table.values.iloc[1] = np.nan


@register_option(0.06)
def duplicate_sample(draw, random):
    for table in draw.get_tables("training"):
        table.values.iloc[3] = table.values.iloc[2]
    draw.keys["allow_duplicates"] = True


@register_option(0.12, lambda draw: draw.get_assays("continuous", "intensity"))
def change_scale(draw, random):
    name, assay = random.choose(*draw.get_assays("continuous", "intensity").items())
    for cohort in draw.get_cohorts("further", "new"):
        table = cohort.tables[name]
        if len(table.values) >= 18:
            is_logged = assay.kind == "continuous"
            table.values = 100 * 2**table.values if is_logged else np.log2(table.values + 1)


@register_option(0.5)
def remove_features(draw, random):
    cohorts = draw.get_cohorts("further", "new") + draw.get_cohorts("training")[1:]
    for table in (table for cohort in cohorts for table in cohort.tables.values()):
        if random.flip(0.7):
            table.values = table.values.drop(columns=choose_columns(random, table))


@register_option(0.25, lambda draw: draw.get_assays("intensity"))
def add_qc_pools(draw, random):
    for cohort in draw.get_cohorts("training"):
        cohort.sheet["type"] = "study"
        ids = append_samples(draw, random, cohort, "qc", 4, type="QC", y=None)
        for table in cohort.tables.values():
            noise = random.numpy.normal(1, 0.05, (len(ids), table.values.shape[1]))
            noise[::2, -1] = 0.1
            table.values.loc[ids] = np.round(table.values.mean().to_numpy() * noise)
        cohort.keys["qc"] = {"where": {"type": "QC"}}
    name = next(iter(draw.get_assays("intensity")))
    max_rsd = random.choose(0.3, False)
    for cohort in draw.get_cohorts("training"):
        cohort.keys["qc"]["max_rsd"] = False
        cohort.tables[name].keys["qc"] = {"where": {"type": "QC"}, "max_rsd": max_rsd}


@register_option(0.4, lambda draw: len(draw.get_assays("counts")) == len(draw.assays))
def split_into_replicates(draw, random):
    for cohort in draw.cohorts:
        cohort.sheet["donor"] = cohort.sheet.index
        cohort.sheet = pd.concat(cohort.sheet.add_suffix(tag, axis=0) for tag in ("_u", "_v"))
        for table in cohort.tables.values():
            half = table.values // 2
            parts = [half.add_suffix("_u", axis=0), (table.values - half).add_suffix("_v", axis=0)]
            table.values = pd.concat(parts)
        cohort.keys |= {"sum_by": "donor"} if cohort.role == "training" else {}


@register_option(0.6, has_several_assays)
def remove_assay_from_subsets(draw, random):
    """Remove the last assay from some cohorts or sites."""
    name = list(draw.assays)[-1]
    for cohort, ids in (choose_subset(draw, random) for _ in range(3)):
        if name in cohort.tables:
            table = cohort.tables[name]
            remainder = table.values.drop(index=ids, errors="ignore")
            holders = [other for other in draw.get_cohorts("training") if name in other.tables]
            if len(remainder):
                table.values = remainder
            elif cohort.role != "training" or len(holders) > 1:
                del cohort.tables[name]


@register_option(0.3, lambda draw: has_several_assays(draw) and not is_pooled(draw))
def confine_assay_to_one_site(draw, random):
    [cohort] = draw.get_cohorts("training")
    table = cohort.tables[next(iter(draw.assays))]
    table.values = table.values[cohort.sheet["site"] == random.choose(*SITES)]


@register_option(0.15, has_several_assays)
def remove_first_assay_from_cohorts(draw, random):
    for cohort in draw.get_cohorts("further", "new"):
        if len(cohort.tables) > 1:
            del cohort.tables[next(iter(cohort.tables))]


@register_option(0.3, has_several_assays)
def remove_assay_from_samples(draw, random):
    for cohort in draw.cohorts:
        table = random.choose(*cohort.tables.values())
        table.values = table.values.drop(random.sample(table.values.index, len(table.values) // 5))


# Spellings and file layouts


@register_option(0.3, has_further_cohort)
def respell_cohort_outcome(draw, random):
    [cohort] = draw.get_cohorts("further")
    cohort.sheet = cohort.sheet.rename(columns={"y": "endpoint", "months": "follow_up"})
    keys = cohort.keys["outcome"] = {"column": "endpoint"}
    if draw.task == "survival":
        keys["time"] = "follow_up"
    elif draw.classes == draw.labels and draw.labels:
        keys["classes"] = {label: [f"is_{label}"] for label in draw.labels}
        cohort.sheet["endpoint"] = cohort.sheet["endpoint"].map("is_{}".format, "ignore")


@register_option(0.25)
def remove_sheet_columns(draw, random):
    for cohort in draw.get_cohorts("further", "new") + draw.get_cohorts("training")[1:]:
        columns = ["sex", "smoking"] + ["run", "family", "y"] * (cohort.role != "training")
        cohort.sheet = cohort.sheet.drop(columns=random.sample(columns, 2), errors="ignore")


@register_option(0.2, has_further_cohort)
def rename_cohort_features(draw, random):
    [cohort] = draw.get_cohorts("further")
    name, table = next(iter(cohort.tables.items()))
    if not {"rank", "features"} & draw.assays[name].keys.keys():
        aliases = pd.Index([f"probe{i}x" for i in range(table.values.shape[1])], name="theirs")
        draw.side_files["mapping.tsv"] = pd.DataFrame({"ours": table.values.columns}, aliases)
        table.values = table.values.set_axis(aliases, axis=1)
        cohort.keys["mapping"] = "mapping.tsv"


@register_option(0.2)
def write_missing_code(draw, random):
    codes = random.choose([-9], {"age": [-9]})
    for cohort in draw.cohorts:
        cohort.sheet.loc[random.sample(cohort.sheet.index, len(cohort.sheet) // 10), "age"] = -9
        cohort.keys |= {"missing_values": codes} if cohort.role == "training" else {}


@register_option(0.3, lambda draw: draw.task == "survival" and not has_further_cohort(draw))
def split_time_column(draw, random):
    """Write the times in a column per status, or as two dates."""
    has_dates = random.flip() and draw.training_sheet["months"].between(0.4, 1000).all()
    date_order = random.choose("day_first", "month_first")
    for cohort in draw.cohorts:
        sheet, times = cohort.sheet, cohort.sheet.pop("months")
        if has_dates:
            start = pd.Timestamp("2001-03-25")
            ends = start + pd.to_timedelta(np.ceil(times.astype(float)), unit="D")
            date_format = "%d/%m/%Y" if date_order == "day_first" else "%m/%d/%Y"
            sheet["enrolled"], sheet["ended"] = start.date(), ends.dt.strftime(date_format)
            cohort.keys["date_order"] = date_order
        else:
            is_event = sheet.get("y", pd.Series(index=sheet.index)) == "dead"
            sheet["to_death"], sheet["to_contact"] = times.where(is_event), times.mask(is_event)
    span = {"start": "enrolled", "end": "ended"}
    draw.keys["outcome"]["time"] = span if has_dates else ["to_death", "to_contact"]


@register_option(0.4, lambda draw: draw.task == "survival" and has_further_cohort(draw))
def recode_cohort_status(draw, random):
    [cohort] = draw.get_cohorts("further")
    keys = cohort.keys.setdefault("outcome", {})
    keys["positive"] = 2
    if (column := keys.get("column", "y")) in cohort.sheet:
        cohort.sheet[column] = cohort.sheet[column].map({"dead": 2, "alive": 1})


@register_option(0.4)
def describe_sheets(draw, random):
    choices = {"shared_batches": [True], "verified_columns": [["age"]], "encoding": ["utf-8"]}
    for cohort in draw.get_cohorts("training", "further"):
        cohort.keys |= random.choose_keys(choices, 0.4)


@register_option(0.25)
def choose_table_layouts(draw, random):
    for table in draw.get_tables("training", "further"):
        table.suffix, keys = random.choose(
            (".tsv", {"orientation": "samples_in_rows"}),
            (".tsv", {"orientation": "samples_in_columns", "format": "table"}),
            (".tsv", {"decimal": "comma"}),
            (".tsv.gz", {"decimal": "point"}),
            (".xlsx", {"layer": "data"}),
        )
        table.keys |= keys


@register_option(0.15)
def choose_sheet_layouts(draw, random):
    for cohort in draw.get_cohorts("training", "further"):
        cohort.keys |= random.choose({"worksheet": "data"}, {"id_column": "sample"})
