"""A taxonomic rank is identified correctly or rejected, for lineages of any database."""

import json
import random

import pytest

from foldwise.core.messages import UserError
from foldwise.io import read_table

BLAUTIA = "Bacteria;Firmicutes;Clostridia;Lachnospirales;Lachnospiraceae;Blautia"
ROSEBURIA = "Bacteria;Firmicutes;Clostridia;Lachnospirales;Lachnospiraceae;Roseburia"
BACILLUS = "Bacteria;Firmicutes;Bacilli;Bacillales;Bacillaceae;Bacillus"
LINEAGES = [f"{BLAUTIA};Blautia obeum", f"{BLAUTIA};Blautia luti", ROSEBURIA]
DIATOMS = "Eukaryota;TSAR;Stramenopiles;Gyrista;Bacillariophyceae;Naviculales;Naviculaceae"
PR2 = [f"{DIATOMS};Navicula;Navicula_sp.", f"{DIATOMS};Navicula", f"{DIATOMS};Haslea"]


@pytest.fixture
def sum_to_rank(write_file):
    """A function that returns the sums by label at `rank`, of features with counts 1, 2, 4, ..."""

    def sum_to_rank(lineages, rank="genus", header="Taxon"):
        counts = [f"o{index} | {2**index}" for index in range(len(lineages))]
        rows = [f"o{index} | {lineage}" for index, lineage in enumerate(lineages)]
        taxonomy = write_file("taxonomy.tsv", f"Feature ID | {header}", *rows)
        adata = read_table(
            write_file("t.tsv", "#OTU ID | a", *counts), taxonomy=taxonomy, rank=rank
        )
        return dict(zip(adata.var["label"], adata.X[0].tolist(), strict=True))

    return sum_to_rank


def add_prefixes(lineage, prefixes):
    return ";".join(map(str.__add__, prefixes, lineage.split(";"), strict=False))


SPELLINGS = {
    "bare": str,
    "root": lambda lineage: f"Root;{lineage}",
    "two roots": lambda lineage: f"root; cellular organisms; {lineage}",
    "mothur": lambda lineage: lineage.replace(";", "(99);") + "(98);",
    "silva 132": lambda lineage: add_prefixes(lineage, [f"D_{index}__" for index in range(7)]),
    "gtdb": lambda lineage: add_prefixes(lineage, [f"{letter}__" for letter in "dpcofgs"]),
    "root and prefixes": lambda lineage: "Root;" + SPELLINGS["gtdb"](lineage),
    "mgnify": lambda lineage: SPELLINGS["gtdb"](lineage).replace("d__Bacteria", "sk__Bacteria;k__"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_lineage_gives_the_same_ranks(sum_to_rank, write_file, spelling):
    lineages = [SPELLINGS[spelling](lineage) for lineage in LINEAGES]
    assert sum_to_rank(lineages) == {"Blautia": 3, "Roseburia": 4}
    assert sum_to_rank(lineages, "class") == {"Clostridia": 7}
    rows = [f"{lineage} | {2**index}" for index, lineage in enumerate(lineages)]
    adata = read_table(write_file("ids.tsv", "#OTU ID | a", *rows), rank="genus")
    assert (adata.var["label"].tolist(), adata.X.tolist()) == (["Blautia", "Roseburia"], [[3, 4]])


def test_pr2_has_its_nine_ranks_and_no_phylum(sum_to_rank):
    assert sum_to_rank(PR2) == {"Navicula": 3, "Haslea": 4}
    assert sum_to_rank(PR2, "order") == {"Naviculales": 7}
    with pytest.raises(UserError, match="no taxa at rank phylum"):
        sum_to_rank(PR2, "phylum")


@pytest.mark.parametrize(
    "lineage",
    [
        "Bacteria;Terrabacteria group;Bacillota;Bacilli;Bacillales;Bacillaceae;Bacillus",
        "cellular organisms;Bacteria;Bacillati;Bacillota;Bacilli",
        "Bacteria;Proteobacteria;Betaproteobacteria;Burkholderiales;Leptothrix",
        "Bacteria;Actinobacteria;Actinobacteria;Actinobacteridae;Actinomycetales;Micrococcineae",
        "Bacteria;Pseudomonadota;Alphaproteobacteria;Rhizobiales;Rhizobiaceae;R/A group;Rhizobium",
        "Eukaryota;Alveolata;Ciliophora;Spirotrichea;Tintinnida;Tintinnidae;Tintinnus;Tintinnus_sp.",
        "Eukaryota;SAR;Alveolata;Ciliophora;Intramacronucleata;Spirotrichea",
        "Firmicutes;Bacilli;Bacillales;Bacillaceae;Bacillus",
        "Bacillus;Bacillus subtilis",
    ],
)
def test_lineages_that_add_or_skip_ranks_are_rejected_but_still_give_labels(sum_to_rank, lineage):
    with pytest.raises(UserError, match="ranks cannot be inferred"):
        sum_to_rank([lineage])
    last = lineage.split(";")[-1].replace("_", " ")
    assert sum_to_rank([lineage], rank=None) == {f"{last} (o0)": 1}


def test_with_ranks_added_or_skipped_at_random_a_genus_is_right_or_rejected(sum_to_rank):
    rng, rejected_count = random.Random(0), 0
    for _ in range(100):
        lineages = [lineage.split(";") for lineage in (LINEAGES[0], ROSEBURIA, BACILLUS)]
        for names in rng.sample(lineages, rng.randint(1, 3)):
            index = rng.randrange(5)
            names[index : index + 1] = rng.choice(
                [[], ["Root", names[index]], [names[index], "Some clade"]]
            )
        try:
            sums = sum_to_rank([";".join(names) for names in lineages])
        except UserError as error:
            assert "ranks cannot be inferred" in str(error)
            rejected_count += 1
        else:
            assert sums == {"Blautia": 1, "Roseburia": 2, "Bacillus": 4}, lineages
    assert 50 < rejected_count < 100


def test_a_few_eukaryotes_among_bacteria_get_no_rank_and_a_warning(sum_to_rank, tmp_path):
    lineages = ["Eukaryota;SAR;Alveolata;Ciliophora;Litostomatea;Haptoria", *[BLAUTIA] * 10]
    assert sum_to_rank(lineages) == {"Eukaryota (unclassified)": 1, "Blautia": 2046}
    adata = read_table(tmp_path / "t.tsv", taxonomy=tmp_path / "taxonomy.tsv", rank="genus")
    assert any("cannot be inferred" in note and "'o0'" in note for note in adata.uns["notes"])


def test_names_that_fill_a_rank_do_not_hide_the_ranks(sum_to_rank):
    family = BLAUTIA.removesuffix(";Blautia")
    fillers = ["Lachnospiraceae_unclassified", "Lachnospiraceae", "uncultured;uncultured organism"]
    assert sum_to_rank([f"{family};{filler}" for filler in fillers], "family") == {
        "Lachnospiraceae": 7
    }


def test_rank_column_names_are_used_unless_their_taxa_contradict_them(sum_to_rank):
    rows = [lineage.replace(";", " | ") for lineage in PR2]
    pr2_header = (
        "Domain | Supergroup | Division | Subdivision | Class | Order | Family | Genus | Species"
    )
    assert sum_to_rank(rows, header=pr2_header) == {"Navicula": 3, "Haslea": 4}
    assert sum_to_rank(rows, "division", pr2_header) == {"Stramenopiles": 7}
    standard_header = "Kingdom | Phylum | Class | Order | Family | Genus | Species"
    for shifted in f"Root;{BLAUTIA}", DIATOMS:
        with pytest.raises(UserError, match="contradict their column names"):
            sum_to_rank([shifted.replace(";", " | ")], header=standard_header)


def test_an_empty_rank_neither_merges_genera_nor_shifts_them(write_file):
    rows = [f"k__Bacteria;p__F;c__C;o__;f__;g__{genus};s__x | 1" for genus in "AB"]
    adata = read_table(write_file("t.tsv", "#OTU ID | a", *rows), rank="genus")
    assert adata.var_names.tolist() == [f"k__Bacteria;p__F;c__C;o__;f__;g__{g}" for g in "AB"]

    lineage = BLAUTIA.replace("Clostridia", "").split(";")
    content = {
        "rows": [{"id": "o1", "metadata": {"taxonomy": lineage}}],
        "columns": [{"id": "a"}],
        "matrix_type": "dense",
        "data": [[1]],
    }
    adata = read_table(write_file("t.biom", json.dumps(content)), rank="family")
    assert adata.var["label"].tolist() == ["Lachnospiraceae"]
