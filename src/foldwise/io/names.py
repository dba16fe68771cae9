"""Name normalisation and matching, and patterns for common column names. Avoids slow imports."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from foldwise.core.messages import UserError, format_examples, suggest_name

_MISSING_TOKENS = frozenset(
    {"", "na", "n/a", "nan", "null", "#n/a", "<na>"}
    # INSDC terms, used in the sheets of ENA, SRA, Qiita and QIIME 2.
    | {"missing", "not applicable", "not collected", "not provided", "restricted access"}
    # TCGA and cBioPortal. Without its brackets, `unknown` or `completed` can be a real level.
    | {"[not available]", "[not applicable]", "[not evaluated]", "[not reported]", "[null]"}
    | {"[unknown]", "[discrepancy]", "[pending]", "[completed]", "not available"}
    # The GDC.
    | {"'--", "not reported"}
)
_INVISIBLE_CHARACTERS = {0xA0: " ", 0x202F: " ", 0xFEFF: None, 0x200B: None}
_R_RESERVED = re.compile(
    "if|else|repeat|while|function|for|in|next|break|TRUE|FALSE|NULL|Inf|NaN"
    "|NA(_(integer|real|character|complex)_)?"
)

VIEW_COLUMN = "view|modality|omics?"
"""The column of a long table that names each value's assay."""

# These patterns are matched against the result of `to_alphanumeric`.
SUBJECT_COLUMN = re.compile(
    "(host|study|matched)?"
    "(patient|subject|subj|donor|individual|indiv|participant|person|volunteer|proband|pair"
    "|mouse|rat|animal|twin|infant|child)"
    "(external)?(id|identifier|no|nr|num|number|code|name|barcode)?"
    "|(case|pat|pt|p|host|family|household)id|casesubmitterid|bcrpatientbarcode"
)
SAMPLE_COLUMN = re.compile(
    "(sample|specimen)s?(id|ids|identifier|name|names|no|number|code|barcode)?|geoaccession"
)
FEATURE_COLUMN = re.compile(
    "(ensembl|entrez)?(feature|gene|probe|probeset|protein|transcript|m?otu|asv|taxon|clade|target"
    "|metabolite|compound|mirna|cpg|peptide|pathway|lineage)s?(id|ids|name|names|symbol)?"
    "|taxa|taxonomy|species|genus|symbol|idref|genefamily|classification|consensustaxonomy"
    "|hugosymbol|ensemblid|entrezid|(genefamily|pathway|reaction)humann.*"
)
SHEET_COLUMN = re.compile(
    "(age|sex|gender|bmi|height|weight|race|ethnicity|smoking|smoker|batch|plate|run|lane|site"
    "|center|centre|study|cohort|country|visit|time|timepoint|day|week|month|year|date|stage|grade"
    "|class|label|group|outcome|status|diagnosis|dx|disease|condition|treatment|response|responder"
    "|target|case|event|survival|os|pfs|replicate|rep|fold|split|cage|rin|depth|librarysize|index)"
    "(id|no|num|number|code|coded|bin|binary|group|status|time|event|years|months|days|at.+)?"
)


def make_r_name(name: str) -> str:
    """Return `name` as rewritten by R's `make.names`, which `read.table` applies to headers."""
    if not re.match(r"[^\W\d_]|\.(?!\d)", name):
        name = "X" + name
    name = re.sub(r"[^\w.]", ".", name)
    return name + "." if _R_RESERVED.fullmatch(name) else name


def clean_text(text: str) -> str:
    """Return `text` in NFC form, without invisible characters and surrounding whitespace."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE_CHARACTERS)
    return text.strip(" \t\x1a")


def normalize_name(text: str) -> str:
    """Return a key that is equal for strings that differ only in case or whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def to_alphanumeric(name: str) -> str:
    """Return only the letters and digits, in lower case: `#Sample ID` gives `sampleid`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def is_missing(text: str) -> bool:
    """Return True if `text` is a missing-value token. `none` and `unknown` are not."""
    text = text.strip().casefold().replace("_", " ")
    # INSDC gives a reason after a colon, as in `missing: control sample`.
    return text in _MISSING_TOKENS or text.startswith("missing:")


def is_id_header(name: str) -> bool:
    """Return True if `name` is a common header for sample, subject or feature ids."""
    name = to_alphanumeric(name)
    patterns = (SAMPLE_COLUMN, FEATURE_COLUMN, SUBJECT_COLUMN)
    return name in ("id", "name") or any(pattern.fullmatch(name) for pattern in patterns)


def find_duplicates(names: Iterable[str]) -> list[str]:
    """Return the names that occur more than once, sorted."""
    return sorted(name for name, count in Counter(names).items() if count > 1)


def index_by_unique_key[Value](values: Iterable[Value], keys: Sequence[str]) -> dict[str, Value]:
    """Return `values` by their `keys`, omitting every key that occurs more than once."""
    counts = Counter(keys)
    return {key: value for key, value in zip(keys, values, strict=True) if counts[key] == 1}


def match_name(name: str, candidates: Iterable[str]) -> list[str]:
    """Return the exact match of `name`, else the candidates equal up to case and spacing."""
    candidates = list(candidates)
    if name in candidates:
        return [name]
    normalized = normalize_name(name)
    return [candidate for candidate in candidates if normalize_name(candidate) == normalized]


def resolve_name(name: str, candidates: Iterable[str], key: str, expected: str) -> str:
    """Return the single candidate that matches `name`, or raise `UserError` for `key`.

    `expected` describes a valid value in the message, such as "a column of x.tsv".
    """
    candidates = list(candidates)
    matches = match_name(name, candidates)
    if not matches:
        # A file with several sheets qualifies their common column names, as in `rna:batch`.
        qualified = [other for other in candidates if match_name(name, other.split(":", 1)[1:])]
        matches = qualified if len(qualified) > 1 else []
    if not matches:
        raise UserError(f"{key}: '{name}' is not {expected}. {suggest_name(name, candidates)}")
    if len(matches) > 1:
        raise UserError(
            f"{key}: '{name}' is ambiguous; it matches {format_examples(matches)}. Use the exact "
            "spelling of one."
        )
    return matches[0]
