# Usage:
#   source("this file")
#   x <- t(read.delim("table.tsv", row.names = 1, check.names = FALSE))
#   score(x)
#
# x           A matrix or data frame with samples in rows and features in named columns, in any
#             order. For several assays, a list of those by assay name. NA is a missing value.
# covariates  A data frame with a column per covariate, if the model has any and x lacks them.
#
# Tables are matched by their row names. The result is a data frame with a row per sample. Read
# its column `note`, which is empty unless something is wrong with the sample.

score <- function(x, covariates = NULL) {
  fail <- function(...) stop(..., call. = FALSE)

  list_examples <- function(texts) {
    paste0(paste0("'", texts[seq_len(min(5, length(texts)))], "'", collapse = ", "),
           if (length(texts) > 5) paste(" and", length(texts) - 5, "more"))
  }

  parse_numbers <- function(cells, name) {
    if (!is.numeric(cells)) {
      text <- trimws(as.character(cells))
      cells <- suppressWarnings(as.numeric(text))
      is_text <- is.na(cells) & !is.na(text) & !(text %in% c("", "NA", "NaN"))
      if (any(is_text)) fail("'", name, "' has '", text[is_text][1], "'; expected a number or NA.")
    }
    if (any(is.infinite(cells))) fail("'", name, "' has an infinite value; expected a number or NA.")
    as.numeric(cells)
  }

  # Returns days since 1970-01-01.
  parse_dates <- function(cells, name) {
    text <- trimws(as.character(cells))
    dates <- as.Date(ifelse(grepl("^[0-9]{4}-", text), text, NA_character_), "%Y-%m-%d")
    is_invalid <- is.na(dates) & !(text %in% c(NA, "", "NA"))
    if (any(is_invalid)) fail("'", name, "' has '", text[is_invalid][1], "'; expected year-month-day.")
    as.numeric(dates)
  }

  # Returns the column of each of `keys`, which read.delim and data.frame may have altered.
  match_columns <- function(keys, column_names) {
    columns <- match(keys, column_names)
    altered <- make.names(keys)
    is_retried <- is.na(columns) & !(altered %in% altered[duplicated(altered)])
    columns[is_retried] <- match(altered[is_retried], column_names)
    repeated <- intersect(column_names[columns], column_names[duplicated(column_names)])
    if (length(repeated)) fail("Several columns are named ", list_examples(repeated), ".")
    columns
  }

  get_sample_ids <- function(data) {
    ids <- if (is.null(rownames(data))) as.character(seq_len(nrow(data))) else rownames(data)
    if (anyDuplicated(ids)) fail("Several rows are named ", list_examples(ids[duplicated(ids)]), ".")
    ids
  }

  # foldwise reads values in single precision.
  round_to_float32 <- function(values) {
    scaled <- values * model$float32_splitter
    scaled - (scaled - values)
  }

  # Returns the values in the model's columns, and which samples are usable.
  read_table <- function(table, data) {
    columns <- match_columns(table$features, colnames(data))
    if (length(table$labels)) {
      is_retried <- is.na(columns) & !(table$labels %in% table$labels[duplicated(table$labels)])
      columns[is_retried] <- match_columns(table$labels[is_retried], colnames(data))
    }
    is_absent <- is.na(columns)
    if (all(is_absent) || (any(is_absent) && table$kind != "abundance")) {
      fail("x lacks the columns ", list_examples(table$features[is_absent]), ". Samples must be ",
           "in rows. Add a feature that was not measured as a column of NA.")
    }
    if (any(table$importances[is_absent] > 0)) {
      warning("x lacks the taxa ", list_examples(table$features[is_absent & table$importances > 0]),
              ", which count as zero.", call. = FALSE)
    }
    read_column <- function(column) {
      cells <- if (is.data.frame(data)) data[[column]] else data[, column]
      round_to_float32(parse_numbers(cells, colnames(data)[column]))
    }
    values <- matrix(0, nrow(data), length(columns))
    for (index in which(!is_absent)) values[, index] <- read_column(columns[index])
    is_measured <- rowSums(!is.na(values[, !is_absent, drop = FALSE])) > 0
    if (table$kind %in% c("counts", "abundance") && any(values < 0, na.rm = TRUE)) {
      fail("x has negative values; expected ", table$kind, " without a log transform.")
    }

    is_other <- if (is.data.frame(data)) vapply(data, is.numeric, TRUE) else rep(TRUE, ncol(data))
    is_other[columns[!is_absent]] <- FALSE
    is_other[colnames(data) %in% vapply(model$covariates, function(term) term$name, "")] <- FALSE
    sums <- rowSums(values, na.rm = TRUE)
    depths <- sums
    depth_column <- match(model$depth_name, tolower(colnames(data)))
    if (table$has_depth && !is.na(depth_column)) {
      depths <- read_column(depth_column)
    } else if (table$has_depth && sum(is_other) < model$min_other_features) {
      fail("x lacks the column '", model$depth_name, "', each sample's total over all features.")
    } else if (table$has_depth || table$kind == "abundance") {
      for (column in which(is_other)) {
        depths <- rowSums(cbind(depths, read_column(column)), na.rm = TRUE)
      }
    }
    if (table$has_depth && any(is_measured & (is.na(depths) | depths < 0.999 * sums))) {
      fail("'", model$depth_name, "' is missing, or is less than the sum of the markers.")
    }

    if (table$kind == "intensity") values[which(values <= 0)] <- NA
    has_values <- if (table$has_depth) {
      !is.na(depths) & depths > 0
    } else if (table$kind == "continuous") {
      is_measured
    } else {
      rowSums(values > 0, na.rm = TRUE) > 0 & sums >= model$min_matched_abundance * depths
    }
    is_covered <- drop((!is.na(values)) %*% table$importances) >= table$min_coverage
    levels <- apply(values, 1, compute_level, table$kind)
    has_other_scale <- levels < table$level_bounds[1] | levels > table$level_bounds[2]
    list(values = values, depths = depths, is_measured = is_measured,
         is_usable = is_measured & has_values & is_covered,
         has_other_scale = !is.na(levels) & has_other_scale)
  }

  compute_level <- function(values, kind) {
    nonzero <- sort(abs(values[which(values != 0)]))
    count <- length(nonzero)
    if (!(kind %in% c("counts", "abundance"))) return(nonzero[floor(0.9 * count) + 1])
    if (count < 10) NA else log(nonzero[count] / nonzero[(count + 1) %/% 2])
  }

  # Robinson and Oshlack 2010, Genome Biology 11:R25.
  compute_tmm_size <- function(counts, reference) {
    library_size <- sum(counts, na.rm = TRUE)
    reference_size <- sum(reference)
    reference <- reference[which(counts > 0)]
    counts <- counts[which(counts > 0)]
    is_central <- function(values, trim) {
      trim_count <- floor(length(values) * trim)
      ranks <- rank(values)
      ranks >= trim_count + 1 & ranks <= length(values) - trim_count
    }
    is_retained <- is_central(counts / reference, 0.3) & is_central(counts * reference, 0.05)
    if (!any(is_retained)) return(library_size)
    variances <- 1 / counts + 1 / reference - (1 / library_size + 1 / reference_size)
    weights <- is_retained / pmax(variances, 1e-30)
    exp(sum(weights * log(counts / reference)) / sum(weights)) * reference_size
  }

  # Returns one sample's scores from one table.
  compute_term <- function(term, values, depth) {
    reference <- term$reference[!is.na(term$reference)]
    inputs <- values[!is.na(term$reference)]
    size <- switch(term$normalisation,
      none = 1,
      depth = depth,
      total = sum(inputs, na.rm = TRUE),
      tmm = compute_tmm_size(inputs, reference),
      pqn = stats::median((inputs / reference)[which(inputs > 0)])
    )
    if (!is.na(size) && size > 0) values <- values * (term$total / size)
    is_used <- !is.na(term$fill_values)
    values <- ifelse(is.na(values), term$fill_values, values)[is_used]
    clipped <- pmin(pmax(values, term$floor), 1 - term$floor)
    values <- switch(term$transform,
      none = values,
      log2 = log2(pmax(values + term$pseudocount, term$floor)),
      arcsine = asin(sqrt(clipped)),
      m_value = log2(clipped / (1 - clipped))
    )
    if (term$is_ranked) values <- rank(values) / length(values)
    drop(values %*% term$coefficients[is_used, , drop = FALSE])
  }

  normalise_label <- function(text) {
    sub("^(-?[0-9]+)[.,]0+$", "\\1", tolower(gsub("[[:space:]]+", " ", trimws(text))))
  }

  # Returns the covariates' scores, and which samples have an unknown level or an extreme number.
  read_covariates <- function(data, ids, score_count) {
    scores <- matrix(0, length(ids), score_count)
    is_unusual <- rep(FALSE, length(ids))
    for (term in model$covariates) {
      column <- match_columns(term$name, colnames(data))
      if (is.na(column)) fail("`covariates` lacks the column '", term$name, "'.")
      rows <- match(ids, get_sample_ids(data))
      if (anyNA(rows)) {
        fail("`covariates` has no row named ", list_examples(ids[is.na(rows)]), ". Its row names ",
             "must be those of x.")
      }
      cells <- (if (is.data.frame(data)) data[[column]] else data[, column])[rows]
      cells[normalise_label(as.character(cells)) %in% normalise_label(term$missing_values)] <- NA
      if (length(term$levels)) {
        labels <- normalise_label(as.character(cells))
        # read.delim reads a column of F and T as logical.
        if (is.logical(cells) && !any(c("true", "false") %in% term$levels)) {
          labels <- substr(labels, 1, 1)
        }
        indices <- match(labels, normalise_label(term$levels))
        is_unusual <- is_unusual | (is.na(indices) & !(labels %in% c(NA, "", "na")))
        effects <- term$coefficients[indices, , drop = FALSE]
      } else {
        values <- if (term$is_date) parse_dates(cells, term$name) else parse_numbers(cells, term$name)
        is_unusual[which(values < term$bounds[1] | values > term$bounds[2])] <- TRUE
        basis <- cbind(1, values, pmax(outer(values, term$knots, "-"), 0))
        effects <- basis %*% rbind(term$intercepts, term$coefficients)
      }
      effects[is.na(effects)] <- 0
      scores <- scores + effects
    }
    list(scores = scores, is_unusual = is_unusual)
  }

  # Returns survival at each horizon or, with competing events, the cumulative incidence.
  predict_probabilities <- function(fallback, risk) {
    hazards <- exp(min(risk, 100)) * fallback$hazards
    if (is.null(fallback$competing_hazards)) return(exp(-hazards))
    totals <- hazards + exp(min(fallback$competing_slope * risk, 100)) * fallback$competing_hazards
    event_fractions <- diff(c(0, hazards)) / pmax(diff(c(0, totals)), 1e-300)
    cumsum(-diff(exp(-c(0, totals))) * event_fractions)[fallback$horizon_steps]
  }

  # Returns the result's columns for one sample's scores.
  apply_rule <- function(fallback, scores, is_usable) {
    if (length(model$horizon_columns)) {
      probabilities <- predict_probabilities(fallback, scores)
      if (!is_usable) probabilities[] <- NA
      group <- model$risk_groups[1 + sum(scores > fallback$cutoffs + 1e-9)]
      return(c(list(scores), as.list(probabilities), list(group)))
    }
    if (!length(model$classes)) {
      half_width <- if (is_usable) fallback$half_width else Inf
      return(list(scores, scores - half_width, scores + half_width))
    }
    if (length(scores) == 1) scores <- c(0, scores)
    probabilities <- exp(scores - max(scores)) / sum(exp(scores - max(scores)))
    label <- model$classes[which.min(probabilities %*% fallback$costs)]
    c(list(label), as.list(probabilities[model$class_order]))
  }

  score_sample <- function(id, tables, covariate_scores, is_unusual) {
    rows <- vapply(tables, function(table) match(id, table$ids), 1L)
    get_flags <- function(key) {
      vapply(seq_along(tables), function(index) isTRUE(tables[[index]][[key]][rows[index]]), TRUE)
    }
    is_usable <- any(get_flags("is_usable"))
    is_available <- get_flags(if (is_usable) "is_usable" else "is_measured")
    fallback <- Find(function(item) all(is_available[item$table_indices]), model$fallbacks)
    if (is.null(fallback)) return(list(model$notes$no_table))
    scores <- fallback$intercepts + fallback$covariate_weight * covariate_scores
    for (index in which(fallback$term_weights != 0)) {
      term <- model$terms[[index]]
      table <- tables[[term$table_index]]
      row <- rows[term$table_index]
      term_scores <- compute_term(term, table$values[row, ], table$depths[row])
      scores <- scores + fallback$term_weights[index] * term_scores
    }
    notes <- c(if (!is_usable) model$notes$low_coverage,
               if (!identical(fallback, model$fallbacks[[1]])) model$notes$fallback,
               if (any(get_flags("has_other_scale"))) model$notes$scale,
               if (is_unusual) model$notes$covariate)
    c(list(paste(notes, collapse = "; ")), apply_rule(fallback, scores, is_usable))
  }

  score_samples <- function() {
    table_names <- vapply(model$tables, function(table) table$name, "")
    if (is.atomic(x) && is.null(dim(x))) x <- t(x)
    if (!is.null(dim(x))) {
      if (length(table_names) > 1) fail("x must be a list with the names ", list_examples(table_names), ".")
      x <- structure(list(x), names = table_names)
    }
    if (!length(x) || is.null(names(x)) || !all(names(x) %in% table_names)) {
      fail("The names of x must be among ", list_examples(table_names), ".")
    }
    tables <- lapply(model$tables, function(table) {
      data <- x[[table$name]]
      if (is.null(data)) return(list(ids = character(0)))
      c(read_table(table, data), list(ids = get_sample_ids(data)))
    })
    ids <- unique(unlist(lapply(x, get_sample_ids), use.names = FALSE))
    sheet <- if (is.null(covariates)) x[[1]] else covariates
    sheet <- read_covariates(sheet, ids, length(model$fallbacks[[1]]$intercepts))
    rows <- lapply(seq_along(ids), function(index) {
      score_sample(ids[index], tables, sheet$scores[index, ], sheet$is_unusual[index])
    })

    column_names <- if (length(model$horizon_columns)) {
      c("risk", model$horizon_columns, "risk_group")
    } else if (length(model$classes)) {
      c("predicted", paste0("p_", model$classes[model$class_order]))
    } else {
      c("predicted", "lower", "upper")
    }
    get_column <- function(index) {
      unlist(lapply(rows, function(row) if (index <= length(row)) row[[index]] else NA))
    }
    columns <- c(list(ids), lapply(c(seq_along(column_names) + 1, 1), get_column))
    result <- structure(columns, names = c("sample", column_names, "note"),
                        row.names = seq_along(ids), class = "data.frame")
    if (any(result$note != "")) {
      warning("See the column `note` for ", list_examples(ids[result$note != ""]), ".", call. = FALSE)
    }
    result
  }

  model <- NULL # the constants
  score_samples()
}
