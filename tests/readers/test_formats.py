"""Each tool's output format, in a few lines that cover its edge cases."""

import json
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from foldwise.core.messages import UserError
from foldwise.io import read_sheet, read_table

GENUS = "k__Bacteria|g__Blautia"
SPECIES = f"{GENUS}|s__Blautia_obeum"
DNA = "ACGT" * 20
NAN = float("nan")
METAPHLAN = [
    "#mpa_v30_CHOCOPhlAn",
    "clade_name | NCBI_tax_id | a | b",
    "UNKNOWN | -1 | 10 | 20",
    "k__Bacteria | 2 | 90 | 80",
    f"{GENUS} | 2|5 | 9 | 8",
    f"{SPECIES} | 2|5|7 | 1 | 2",
    f"{SPECIES}|t__SGB1 | 2|5|7| | 1 | 2",
]
STAR = ["N_unmapped | 9 | 9 | 9", "N_noFeature | 5 | 5 | 5", "g1 | 100 | 3 | 97"]
GEO = [
    '!Series_title | "A 5" disc"',
    "",
    '!Sample_geo_accession | "GSM1" | "GSM2"',
    '!Sample_characteristics_ch1 | "sex: f" | "class: control"',
    '!Sample_characteristics_ch1 | "class: case" | ""',
    "!series_matrix_table_begin",
    '"ID_REF" | "GSM1" | "GSM2"',
    '"7" | 1 | null',
    "!series_matrix_table_end",
]
# By format: its lines, its kind, and the features with their values in the samples a and b.
TOOLS = {
    "metaphlan": (METAPHLAN, "abundance", {SPECIES: [1, 2]}),
    "motus": (
        [
            "# motus 3",
            "#consensus_taxonomy | NCBI_tax_id | a | b",
            "X [ref_mOTU_v3_1] | 5 | 1 | 2",
            "unassigned | NA | 3 | 3",
        ],
        "abundance",
        {"X [ref_mOTU_v3_1]": [1, 2]},
    ),
    "bracken": (
        [
            "name | taxonomy_id | taxonomy_lvl | a_num | a_frac | b_num | b_frac",
            "Bacillus | 1386 | G | 1 | 0.2 | 2 | 0.3",
            "Bacillus | 55087 | G | 3 | 0.8 | 4 | 0.7",
        ],
        "abundance",
        {"Bacillus (taxid 1386)": [1, 2], "Bacillus (taxid 55087)": [3, 4]},
    ),
    "kraken_mpa": (
        ["#Classification | a | b", "d__Bacteria | 9 | 9", "d__Bacteria|s__X y | 1 | 2"],
        "abundance",
        {"d__Bacteria|s__X y": [1, 2]},
    ),
    "humann": (
        ["# Pathway | a | b", "UNMAPPED | 9 | 9", "P1: x | 1 | 2", "P1: x|g__A.s__A_b | 1 | 1"],
        "abundance",
        {"P1: x": [1, 2]},
    ),
    "biom_tsv": (
        [
            "# Constructed from biom file",
            "#OTU ID | a | b | taxonomy",
            "12 | 1.0 | 2.0 | k__A; p__B",
        ],
        "abundance",
        {"12": [1, 2]},
    ),
    "mothur": (
        ["label | Group | numOtus | Otu1 | ", "0.03 | a | 1 | 1", "0.03 | b | 1 | 2"],
        "abundance",
        {"Otu1": [1, 2]},
    ),
    "dada2": ([f'"","{DNA}"', '"a",1', '"b",2'], "abundance", {DNA: [1, 2]}),
    "featurecounts": (
        [
            "# Program:featureCounts",
            "Geneid | Chr | Start | End | Strand | Length | a | b",
            "g1 | 1 | 5 | 9 | + | 4 | 1 | 2",
        ],
        "counts",
        {"g1": [1, 2]},
    ),
    "htseq": (["id | a | b", "g1 | 1 | 2", "__no_feature | 9 | 9"], "counts", {"g1": [1, 2]}),
    "nfcore": (["gene_id | gene_name | a | b", "g1 | 7SK | 1.5 | 2"], "counts", {"g1": [1.5, 2]}),
    "gct": (
        ["#1.3", "1 | 2 | 1 | 1", "id | entrez | a | b", "dose | na | 5 | 6", "g1 | 77 | 1 | 2"],
        None,
        {"g1": [1, 2]},
    ),
    "cbioportal": (
        ["Hugo_Symbol | Entrez_Gene_Id | a | b", "TP53 | 7157 | 1 | NA", " | 99 | 3 | 4"],
        None,
        {"TP53": [1, NAN], "99": [3, 4]},
    ),
    "maxquant": (
        [
            "Protein IDs | Intensity | Intensity a | Intensity b | "
            "LFQ intensity a | LFQ intensity b | Reverse",
            "P1;P2 | 9 | 4 | 5 | 100 | 0 | ",
            "P3 | 9 | 4 | 5 | 1 | 1 | +",
            "CON__P4 | 9 | 4 | 5 | 1 | 1 | ",
        ],
        "intensity",
        {"P1;P2": [100, NAN]},
    ),
    "diann": (
        [
            "Protein.Group | Genes | N.Sequences | a | b",
            "P0 | X",
            "P1 | Y | 4 | 100",
            "P2 | Z | 4 | 1 | 2",
        ],
        "intensity",
        {"P0": [NAN, NAN], "P1": [100, NAN], "P2": [1, 2]},
    ),
    "illumina": (
        [
            "[Header]",
            "TargetID | a.AVG_Beta | a.Detection Pval | b.AVG_Beta | b.Detection Pval | ",
            "cg1 | 0.5 | 0 | 0.25 | 0 | ",
        ],
        "continuous",
        {"cg1": [0.5, 0.25]},
    ),
}


@pytest.mark.parametrize("name", TOOLS)
def test_a_tools_table_is_recognised_and_gives_only_its_values(write_file, name):
    lines, kind, values = TOOLS[name]
    adata = read_table(write_file("merged.gene_counts.txt", *lines))
    assert (adata.uns["format"], adata.uns.get("kind")) == (name, kind)
    assert (list(adata.obs_names), list(adata.var_names)) == (["a", "b"], list(values))
    np.testing.assert_array_equal(adata.X.T, list(values.values()))


def test_the_format_can_be_overridden(write_file):
    path = write_file("t.tsv", "Protein.Group | S1 | S2", "P1 | 0 | 1")
    assert np.isnan(read_table(path).X[0, 0])
    assert read_table(path, format="table").X[0, 0] == 0
    with pytest.raises(UserError, match="Did you mean 'maxquant'"):
        read_table(path, format="maxqant")


def test_a_lineage_table_gives_one_rank_with_its_summary_and_database(write_file):
    path = write_file("t.tsv", *METAPHLAN)
    adata = read_table(path)
    assert adata.var["label"].tolist() == ["Blautia obeum"]
    assert adata.obs["UNKNOWN"].tolist() == ["10", "20"]
    assert (adata.uns["rank"], adata.uns["database"]) == ("species", "mpa_v30_CHOCOPhlAn")
    assert read_table(path, rank="Genus").to_df()[GENUS].tolist() == [9, 8]
    assert read_table(path, rank="all").n_vars == 4
    with pytest.raises(UserError, match="no taxa at rank family"):
        read_table(path, rank="family")


def test_a_table_of_species_alone_is_summed_to_the_ids_that_a_full_table_has(write_file):
    path = write_file("t.tsv", "taxon | a", f"{SPECIES} | 1", f"{GENUS}|s__Blautia_luti | 2")
    assert read_table(path, rank="genus").to_df().to_dict() == {GENUS: {"a": 3}}


@pytest.mark.parametrize(
    "taxonomy",
    [
        [
            "Feature ID | Taxon",
            "o1 | k__Bacteria; p__F",
            "o2 | k__Bacteria; p__F; c__C",
            "o3 | k__Bacteria; p__",
        ],
        [
            "OTU | Size | Taxonomy",
            "o1 | 5 | Bacteria(100);F(99);",
            "o2 | 5 | Bacteria(100);F(97);",
            "o3 | 5 | Bacteria(90);",
        ],
        ["Taxon | ASV", "Bacteria;F | o1", "Bacteria;F | o2", "Bacteria | o3"],
        ["Kingdom | Phylum", "o1 | Bacteria | F", "o2 | Bacteria | F", "o3 | Bacteria | NA"],
    ],
)
def test_a_taxonomy_table_sums_features_to_a_rank(write_file, taxonomy):
    path = write_file("t.tsv", "#OTU ID | a", "o1 | 1", "o2 | 2", "o3 | 4", "o4 | 8")
    adata = read_table(path, taxonomy=write_file("taxonomy.tsv", *taxonomy), rank="phylum")
    assert adata.to_df().loc["a"].to_dict() == {"k__Bacteria|p__F": 3, "k__Bacteria": 4}
    assert adata.var["label"].tolist() == ["F", "Bacteria (unclassified)"]
    assert adata.obs["unassigned"].tolist() == ["8"]
    with pytest.raises(UserError, match="no lineage"):
        read_table(path, rank="phylum")


def test_stacked_mothur_labels_need_a_choice(write_file):
    rows = ["unique | a | 2 | 1 | 2", "0.10 | a | 1 | 3"]
    path = write_file("t.shared", "label | Group | numOtus | Otu1 | Otu2", *rows)
    with pytest.raises(UserError, match=r"'unique', '0\.10'"):
        read_table(path)
    assert read_table(path, layer="0.10").X.tolist() == [[3]]


def test_star_is_unstranded_by_default_and_rejects_the_empty_strand(write_file):
    path = write_file("S1ReadsPerGene.out.tab", *STAR)
    assert read_table(path).to_df().to_dict() == {"g1": {"S1": 100}}
    assert read_table(path, layer="reverse").X.tolist() == [[97]]
    with pytest.raises(UserError, match="other strand"):
        read_table(path, layer="forward")


@pytest.mark.parametrize(
    "lines",
    [
        ["Name | Length | EffectiveLength | TPM | NumReads", "t1 | 9 | 8 | 1 | 5"],
        ["target_id | length | eff_length | est_counts | tpm", "t1 | 9 | 8 | 5 | 1"],
        ["gene_id | length | expected_count | TPM", "t1 | 9 | 5 | 1"],
    ],
)
def test_a_quantifiers_file_is_one_sample_of_counts(write_file, lines):
    adata = read_table(write_file("S1.txt", *lines))
    assert (adata.to_df().to_dict(), adata.uns["kind"]) == ({"t1": {"S1": 5}}, "counts")


def test_betas_are_derived_from_signals(write_file):
    header = "ID_REF | a Unmethylated signal | a Methylated signal | a Detection Pval"
    assert read_table(write_file("t.txt", header, "cg1 | 200 | 100 | 0")).X.tolist() == [[0.25]]


def test_a_series_matrix_is_table_and_sheet_with_unaligned_characteristics(write_file):
    path = write_file("series.txt", *GEO)
    np.testing.assert_array_equal(read_table(path).X, [[1], [NAN]])
    assert read_sheet(path)["class"].to_dict() == {"GSM1": "case", "GSM2": "control"}
    assert read_table(path).obs["sex"].tolist() == ["f", ""]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (GEO[:-1], "truncated"),
        (GEO[:-2] + GEO[-1:], "supplementary"),
        (["#1.2", "2 | 1", "Name | Description | a", "g1 | x | 1"], "declares 2 features"),
        (["#Classification | Sample #1", "d__Bacteria|s__X | 1"], "expected sample ids"),
    ],
)
def test_a_tools_table_that_is_incomplete_is_rejected(write_file, lines, message):
    with pytest.raises(UserError, match=message):
        read_table(write_file("t.txt", *lines))


@pytest.mark.parametrize(
    "lines",
    [
        ["#SampleID | class", "#q2:types | categorical", "# a note", "a | x", "b | NA"],
        ["#Sample ID | Class", "#STRING | STRING", "SAMPLE_ID | class", "a | x", "b | NA"],
        ["patient | SAMPLE_ID | class", "p | a | x", "q | b | NA"],
        ["patient | class", "a | 1 | x", "b | 1 | NA"],
        ['"class" "age"', '"a" "x" 1', '"b" NA 2'],
    ],
)
def test_a_tools_sheet_gives_its_ids_and_labels(write_file, lines):
    assert read_sheet(write_file("s.txt", *lines))["class"].to_dict() == {"a": "x", "b": "NA"}


def test_a_cls_file_is_rejected_where_tools_disagree_on_its_numbers(write_file):
    assert read_sheet(write_file("a.cls", "3 2 1", "# x y", "0 1 1"))["class"].tolist() == list(
        "xyy"
    )
    with pytest.raises(UserError, match="tools disagree"):
        read_sheet(write_file("a.cls", "3 2 1", "# x y", "1 1 0"))


def test_files_of_one_sample_are_joined_and_must_list_the_same_genes(write_file, tmp_path):
    write_file("my [run]/a.counts.txt", "g1 | 1", "g2 | 2", "__no_feature | 9")
    write_file("my [run]/b.counts.txt", "g2 | 4", "g1 | 3", "__no_feature | 9")
    adata = read_table(tmp_path / "my [run]/*.txt")
    assert (list(adata.obs_names), adata.X.tolist()) == (["a.counts", "b.counts"], [[1, 2], [3, 4]])
    write_file("my [run]/c.counts.txt", "g1 | 3", "__no_feature | 9")
    with pytest.raises(UserError, match="different features, such as 'g2'"):
        read_table(tmp_path / "my [run]/*.txt")


def test_a_taxon_absent_from_a_profile_is_zero(write_file, tmp_path):
    top = (
        "#SampleID | Metaphlan_Analysis",
        "#clade_name | NCBI_tax_id | relative_abundance | additional_species",
    )
    write_file("a/profile.txt", *top, "k__Bacteria | 2 | 100 | ", f"{SPECIES} | 2|7 | 60")
    write_file("b/profile.txt", *top, "UNKNOWN | -1 | 100 | ")
    write_file("c/profile.txt", *top, "k__Bacteria | 2 | 100 | ")
    adata = read_table(tmp_path / "*/profile.txt")
    assert (list(adata.var_names), adata.X.tolist()) == ([SPECIES], [[60], [0], [0]])
    assert adata.obs_names[0] == "a/profile.txt"


def test_h5ad_gives_the_chosen_layer_in_either_orientation(tmp_path):
    obs, var = (pd.DataFrame(index=ids) for ids in (["a"], ["g1", "g2"]))
    layers = {"counts": sparse.csr_matrix([[3, 0]])}
    anndata.AnnData(np.array([[1.0, 2]]), obs, var, layers=layers).write_h5ad(
        path := tmp_path / "t.h5ad"
    )
    assert read_table(path).X.tolist() == [[1, 2]]
    assert read_table(path, layer="counts").X.tolist() == [[3, 0]]
    assert read_table(path, sample_ids=["g1", "g2"]).X.tolist() == [[1], [2]]
    with pytest.raises(UserError, match="Did you mean 'counts'"):
        read_table(path, layer="count")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(UserError, match="truncated"):
        read_table(path)


@pytest.mark.parametrize(
    ("layout", "data"), [("dense", [[0, 1, 5]]), ("sparse", [[0, 1, 1], [0, 2, 5]])]
)
def test_json_biom_obeys_its_matrix_type(write_file, layout, data):
    rows = [{"id": "o1", "metadata": {"taxonomy": ["k__B", "p__F"]}}]
    columns = [{"id": sample_id, "metadata": None} for sample_id in "abc"]
    content = {"rows": rows, "columns": columns, "matrix_type": layout, "data": data}
    adata = read_table(write_file("t.biom", json.dumps(content)), rank="phylum")
    assert adata.to_df().to_dict("list") == {"k__B|p__F": [0, 1, 5]}


def test_an_artifact_is_read_by_its_top_level_type(tmp_path):
    with h5py.File(tmp_path / "t.biom", "w") as file:
        file["observation/ids"], file["sample/ids"] = [b"o1"], [b"a", b"b"]
        for part, values in {"data": [7.0], "indices": [1], "indptr": [0, 1]}.items():
            file[f"observation/matrix/{part}"] = values

    def write_artifact(semantic_type):
        with zipfile.ZipFile(tmp_path / "t.qza", "w") as archive:
            archive.writestr("id/provenance/metadata.yaml", "type: Other")
            archive.writestr("id/metadata.yaml", f"type: {semantic_type}")
            archive.write(tmp_path / "t.biom", "id/data/feature-table.biom")
        return tmp_path / "t.qza"

    assert read_table(write_artifact("FeatureTable[Frequency]")).X.tolist() == [[0], [7]]
    with pytest.raises(UserError, match="PresenceAbsence"):
        read_table(write_artifact("FeatureTable[PresenceAbsence]"))


def test_matrix_market_takes_its_ids_from_the_files_beside_it(write_file):
    path = write_file(
        "matrix.mtx", "%%MatrixMarket matrix coordinate integer general", "1 2 1", "1 2 7"
    )
    with pytest.raises(UserError, match=r"features\.tsv"):
        read_table(path)
    write_file("genes.tsv", "ENSG1 | TP53")
    write_file("barcodes.tsv", "a", "b")
    adata = read_table(path)
    assert (adata.X.tolist(), adata.var["label"].to_dict()) == ([[0], [7]], {"ENSG1": "TP53"})
