# Writes the objects that test_r_columns.py reads, with base R alone: each has the attributes that
# its package gives it. Run `Rscript make_base.R` in this directory.
save_object <- function(object, name) saveRDS(object, paste0(name, ".rds"), compress = "xz")
with_slots <- function(class, ...) structure(list(), class = class, ...)
as_dframe <- function(columns, names) {
  with_slots("DFrame", listData = columns, rownames = names, nrows = length(columns[[1]]))
}
as_experiment <- function(assays, sheet, features = list(id = rownames(assays[[1]]))) {
  with_slots(
    "SummarizedExperiment",
    assays = with_slots("SimpleAssays", data = with_slots("SimpleList", listData = assays)),
    colData = as_dframe(sheet, colnames(assays[[1]])),
    elementMetadata = as_dframe(features, NULL)
  )
}
as_rle <- function(values, lengths) with_slots("Rle", values = values, lengths = lengths)

# Feature i of sample j is 100 i + 7 j^2.
counts <- outer(1:4, 1:6, function(i, j) 100 * i + 7 * j^2)
dimnames(counts) <- list(paste0("F", 1:4), paste0("S", 1:6))
classes <- rep(c("control", "case"), 3)

frame <- data.frame(gene = factor(rownames(counts)), counts, row.names = c(40L, 7L, 912L, 3L))
save_object(frame, "subset")

# bit64 stores an integer's bits in a double. NA is the smallest integer, whose bits are -0.
bits <- readBin(writeBin(as.integer(rbind(c(counts), 0)), raw(), endian = "little"), "double", 24,
  endian = "little"
)
bits[2] <- -0
save_object(structure(bits, dim = dim(counts), dimnames = dimnames(counts), class = "integer64"), "integer64")

as_spss <- function(x, ...) structure(x, class = c("haven_labelled_spss", "haven_labelled"), ...)
save_object(structure(list(
  sample = colnames(counts),
  bmi = as_spss(c(21, 999, 23, -9, -1, 26), na_values = 999, na_range = c(-9, -1)),
  site = as_spss(c("a", "b", "?", "a", "b", "a"), na_values = "?")
), class = "data.frame", row.names = 1:6), "spss")

save_object(as_experiment(list(counts = counts), list(
  donor = paste0("D", 1:6),
  class = as_rle(factor(c("control", "case")), c(2L, 4L)),
  site = as_rle(c("x", "y"), c(5L, 1L))
), list(Type = c(rep("Gene Expression", 2), "Antibody Capture", "Multiplexing Capture"))), "cells")

rna <- as_experiment(list(counts = counts), list(batch = rep(c("p1", "p2"), each = 3), class = classes))
save_object(with_slots(
  "MultiAssayExperiment",
  ExperimentList = with_slots("ExperimentList", listData = list(rna = rna)),
  colData = as_dframe(list(batch = rep(c("w1", "w2", "w3"), 2), class = classes), paste0("P", 1:6)),
  sampleMap = as_dframe(list(assay = rep("rna", 6), primary = paste0("P", 1:6), colname = colnames(counts)), NULL)
), "clash")

taxa <- cbind(
  Kingdom = "Bacteria", Phylum = rep(c("Firmicutes", "Bacteroidota"), each = 2),
  Genus = c("Blautia", "Blautia", "Prevotella", NA)
)
rownames(taxa) <- rownames(counts)
save_object(taxa, "taxa")

taxa[] <- ifelse(is.na(taxa), NA, paste0(rep(c("k__", "p__", "g__"), each = 4), taxa))
colnames(taxa) <- paste0("Rank", 1:3)
save_object(with_slots("phyloseq", otu_table = structure(counts, taxa_are_rows = TRUE), tax_table = taxa), "numbered_ranks")
