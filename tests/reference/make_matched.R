# Writes matched.json: scores in matched sets, and R's concordance and score test within them.
# Run it in this directory: Rscript make_matched.R
library(survival)
set.seed(1)

# Sets have 1 to 7 samples, so some have several cases and some one class. Rounding makes ties.
sizes <- sample(1:7, 60, replace = TRUE)
set <- sample(rep(seq_along(sizes), sizes))
case <- rbinom(length(set), 1, 0.35)
score <- round(2 * rnorm(60)[set] + 0.8 * case + rnorm(length(set)), 0)
fit <- concordance(case ~ score + strata(set))

pair_case <- rep(0:1, 80)
exposed <- rbinom(160, 1, 0.3 + 0.25 * pair_case)
mcnemar <- mcnemar.test(exposed[pair_case == 0], exposed[pair_case == 1], correct = FALSE)

format_field <- function(name, values) {
  sprintf('"%s": [%s]', name, paste(format(values, digits = 15, trim = TRUE), collapse = ", "))
}
fields <- list(
  set = set, case = case, score = score, concordance = fit$concordance,
  exposed = exposed, mcnemar_p = mcnemar$p.value
)
writeLines(
  sprintf("{%s}", paste(mapply(format_field, names(fields), fields), collapse = ", ")),
  "matched.json"
)
