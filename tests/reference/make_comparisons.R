# Writes comparisons.json: simulated scores, and what pROC, survival and metafor make of them.
# Run it in this directory: Rscript make_comparisons.R
suppressMessages({
  library(metafor)
  library(pROC)
  library(survival)
})
set.seed(1)

# The comparator is coarse, as a stage is, so that it has ties.
n <- 150
risk <- rnorm(n)
model <- round(risk + rnorm(n), 2)
stage <- findInterval(risk + rnorm(n, sd = 1.3), c(-1, 0, 1)) + 1
is_case <- as.integer(runif(n) < plogis(1.5 * risk - 0.5))
to_event <- ceiling(20 * rexp(n, exp(risk)))
followed <- ceiling(runif(n, 5, 60))
time <- pmin(to_event, followed)
event <- as.integer(to_event <= followed)

curves <- lapply(list(model, stage), roc, response = is_case, direction = "<", quiet = TRUE)
delong <- roc.test(curves[[1]], curves[[2]], method = "delong", paired = TRUE)
auc_difference <- unname(delong$estimate[1] - delong$estimate[2])

fits <- lapply(list(model, stage), function(score) {
  coxph(Surv(time, event) ~ score, init = 1, control = coxph.control(iter.max = 0))
})
indices <- concordance(fits[[1]], fits[[2]])
contrast <- c(1, -1)

# Sites that agree, that differ a little, and that differ much.
sites <- lapply(list(c(3, 0), c(5, 0.3), c(12, 0.8), c(4, 1.5)), function(design) {
  variances <- round(runif(design[1], 0.02, 0.2), 3)
  effects <- round(rnorm(design[1], 1, sqrt(variances + design[2]^2)), 3)
  fit <- rma(effects, variances, method = "REML", test = "adhoc", control = list(threshold = 1e-12))
  # The limits of 50 nested Q-profile intervals are 100 equally spaced quantiles of tau squared.
  limits <- sapply(seq(1, 99, 2) + 1e-9, function(level) {
    confint(fit, level = level, control = list(tol = 1e-10, tau2.max = 1e4))$random[1, 2:3]
  })
  components <- lapply(limits, function(tau2) predict(rma(effects, variances, tau2 = tau2)))
  means <- sapply(components, `[[`, "pred")
  deviations <- sqrt(sapply(components, `[[`, "se")^2 + c(limits))
  prediction <- sapply(c(0.025, 0.975), function(p) {
    uniroot(function(x) mean(pnorm(x, means, deviations)) - p, c(-100, 100), tol = 1e-10)$root
  })
  list(
    effects = effects, variances = variances, tau = sqrt(fit$tau2), p = fit$QEp,
    mean = c(fit$b[1], fit$ci.lb, fit$ci.ub), prediction = prediction
  )
})

p_values <- c(0.03, NA, 0.004, 0.5, 0.02, 0.03)
reference <- list(
  versions = lapply(c(pROC = "pROC", survival = "survival", metafor = "metafor"), function(name) {
    as.character(packageVersion(name))
  }),
  model = model, stage = stage, is_case = is_case, time = time, event = event,
  roc_auc = list(
    estimates = unname(delong$estimate), difference = auc_difference,
    standard_error = auc_difference / unname(delong$statistic), p = delong$p.value
  ),
  c_index = list(
    estimates = unname(coef(indices)), difference = sum(contrast * coef(indices)),
    standard_error = sqrt(drop(contrast %*% vcov(indices) %*% contrast))
  ),
  sites = sites,
  holm = list(p = p_values, adjusted = p.adjust(p_values, "holm"))
)
jsonlite::write_json(reference, "comparisons.json", auto_unbox = TRUE, digits = 9, na = "null")
