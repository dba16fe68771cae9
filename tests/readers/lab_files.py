"""A few lines of each tool's output, with its edge cases. " | " stands for a tab."""

LONG = [
    "sample | gene | value | class",
    "a | g1 | 1.5 | case",
    "a | g2 | 2 | case",
    "b | g1 | 3 | control",
    "b | g2 | NA | control",
]
OLINK = [
    "SampleID | SampleType | OlinkID | Assay | AssayType | PlateID | LOD | NPX",
    "a | SAMPLE | OID1 | IL6 | assay | p1 | 0.5 | -0.25",
    "a | SAMPLE | OID2 | TNF | assay | p1 | 0.6 | 3",
    "a | SAMPLE | OID9 | Extension control 1 | ext_ctrl | p1 | 0.1 | 0",
    "SC | SAMPLE_CONTROL | OID1 | IL6 | assay | p1 | 0.5 | 7",
    "SC | SAMPLE_CONTROL | OID1 | IL6 | assay | p2 | 0.7 | 8",
    "b | SAMPLE | OID1 | IL6 | assay | p2 | 0.7 | 1.5",
    "b | SAMPLE | OID2 | TNF | assay | p2 | 0.8 | NA",
]
_REAGENT_ROW_INDENT = "\t" * 5
SOMASCAN = [
    "^HEADER",
    "!Version | 1.2",
    "^COL_DATA",
    "!Name | SeqId | Target | Type",
    "^ROW_DATA",
    "!Name | PlateId | SampleId | SampleType | SampleGroup | NormScale_20",
    "^TABLE_BEGIN",
    _REAGENT_ROW_INDENT + "SeqId | 10-1 | 11-2 | 12-3",
    _REAGENT_ROW_INDENT + "Target | CRP | HCE | IL-6",
    _REAGENT_ROW_INDENT + "Type | Protein | Hybridization Control Elution | Protein",
    "PlateId | SampleId | SampleType | SampleGroup | NormScale_20",
    "p1 | a | Sample | case | 1.02 |  | 510.5 | 9 | 70",
    "p1 | 170 | Calibrator |  | 0.98 |  | 500 | 9 | 75",
    "p1 | 170 | Calibrator |  | 0.99 |  | 501 | 9 | 76",
    "p1 | 190 | Buffer |  | 1 |  | 5 | 9 | 4",
    "p1 | b | Sample | control | 0.97 |  | 620 | 9 | 80",
]
KRAKEN = [
    " 40.00 | 40 | 40 | U | 0 | unclassified",
    " 60.00 | 60 | 0 | R | 1 | root",
    " 60.00 | 60 | 10 | G | 1386 |   Bacillus",
    " 50.00 | 50 | 0 | G1 | 653685 |     Bacillus subtilis group",
    " 50.00 | 50 | 30 | S | 1423 |       Bacillus subtilis",
    " 20.00 | 20 | 20 | S1 | 224308 |         Bacillus subtilis 168",
]
MOTHUR = [
    "taxlevel | rankID | taxon | daughterlevels | total | a | b",
    "0 | 0 | Root | 1 | 17 | 9 | 8",
    "1 | 0.1 | Bacteria | 1 | 17 | 9 | 8",
    "2 | 0.1.1 | Firmicutes | 1 | 17 | 9 | 8",
    "3 | 0.1.1.1 | Clostridia | 1 | 17 | 9 | 8",
    "4 | 0.1.1.1.1 | Clostridiales | 1 | 17 | 9 | 8",
    "5 | 0.1.1.1.1.1 | Lachnospiraceae | 2 | 17 | 9 | 8",
    "6 | 0.1.1.1.1.1.1 | Blautia | 0 | 7 | 6 | 1",
    "6 | 0.1.1.1.1.1.2 | Dorea | 0 | 10 | 3 | 7",
]
FILES = {
    "long": LONG,
    "olink": OLINK,
    "somascan": SOMASCAN,
    "kraken": KRAKEN,
    "mothur_summary": MOTHUR,
    "spectronaut": [
        "R.FileName | PG.ProteinGroups | PG.Genes | PG.Quantity | EG.IsDecoy | FG.Quantity",
        "a | P1;P2 | ALB | 900.5 | False | 11",
        "a | P1;P2 | ALB | 900.5 | False | 12",
        "a | P3 | TTR | 70 | False | 13",
        "a | P4 | C3 | 60 | True | 14",
        "b | P1;P2 | ALB | 800 | False | 15",
        "b | P3 | TTR | Filtered | False | 16",
    ],
    "spectronaut_pivot": [
        "PG.ProteinGroups | PG.Genes | PG.Qvalue | [1] a.PG.Quantity | [2] b.PG.Quantity",
        "P1 | ALB | 0.01 | 900.5 | 800",
        "P3 | TTR | 0.01 | 70 | Filtered",
    ],
    "fragpipe": [
        "Protein | Protein ID | Gene | Protein Length | Protein Probability | a Spectral Count | "
        "a Intensity | b Intensity | a Unique Intensity | a MaxLFQ Intensity | "
        "b MaxLFQ Intensity | a MaxLFQ Total Intensity",
        "sp|P1|ALB | P1 | ALB | 609 | 1 | 4 | 901 | 801 | 5 | 900.5 | 0 | 6",
        "contam_sp|P2|TRYP | P2 | PRSS1 | 231 | 1 | 4 | 9 | 9 | 5 | 9 | 9 | 6",
        "sp|P3|TTR | P3 | TTR | 147 | 1 | 4 | 71 | 81 | 5 | 70 | 80 | 6",
    ],
    "mzmine": [
        "row ID,row m/z,row retention time,best ion,a Peak area,b Peak area,",
        "7,180.06341,1.25,[M+H]+,900.5,0,",
        "9,76.04,12,,70,80,",
    ],
    "gdc": [
        "# gene-model: GENCODE v36",
        "gene_id | gene_name | gene_type | unstranded | stranded_first | stranded_second | "
        "tpm_unstranded",
        "N_unmapped |  |  | 900 | 900 | 900 | ",
        "ENSG01.5 | TP53 | protein_coding | 100 | 3 | 97 | 12.5",
    ],
}
