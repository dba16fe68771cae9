# Writes follow_up.json: simulated competing events, delayed entry and strata, with the results of
# R's survival, cmprsk, riskRegression and glmnet.
# Run it in this directory: Rscript make_follow_up.R
suppressMessages({
  library(cmprsk)
  library(glmnet)
  library(prodlim)
  library(riskRegression)
  library(survival)
})
set.seed(1)

# Whole times tie events of both causes with each other, with censorings and with entries.
n <- 200
x <- round(matrix(rnorm(n * 8), n), 2)
cohort <- rep(c("north", "south"), length.out = n)
causes <- cbind(
  runif(n, 10, 90),
  rexp(n, exp(0.8 * x[, 1] - 0.5 * x[, 2] + (cohort == "south")) / 70),
  rexp(n, exp(0.4 * x[, 1]) / 70)
)
data <- data.frame(
  time = ceiling(apply(causes, 1, min)), status = apply(causes, 1, which.min) - 1,
  cohort = cohort, risk = round(x[, 1] - x[, 2] / 2, 1)
)
data$entry <- ifelse(runif(n) < 0.3, 0, floor(runif(n) * data$time))
data$event <- as.integer(data$status == 1)
data$state <- factor(data$status)
horizons <- c(10.5, 25.5, 40.5)

# Delayed entry and strata
y <- with(data, Surv(entry, time, event))
penalties <- c(0.1, 0.05, 0.01)
fits <- lapply(c(1, 0), function(alpha) {
  fit <- glmnet(
    x, stratifySurv(y, cohort), "cox",
    alpha = alpha, lambda = penalties, cox.ties = "breslow",
    control = list(thresh = 1e-14, maxit = 1e7)
  )
  list(alpha = alpha, coefficients = signif(t(as.matrix(coef(fit))), 7))
})
model <- coxph(y ~ risk + strata(cohort), data, ties = "breslow")
curves <- summary(survfit(model, data[c("risk", "cohort")]), horizons, extend = TRUE)
harrell <- concordance(y ~ risk + strata(cohort), data, reverse = TRUE)
data$standard <- ave(data$risk, cohort, FUN = function(v) (v - mean(v)) / sqrt(mean((v - mean(v))^2)))
standard_model <- coxph(y ~ standard + strata(cohort), data, ties = "breslow")
delayed <- list(
  slope = unname(coef(model)),
  survival = matrix(curves$surv, n, byrow = TRUE),
  harrell = harrell$concordance, harrell_error = sqrt(harrell$var),
  log_ratio = unname(coef(standard_model)),
  proportionality_p = cox.zph(standard_model)$table[1, "p"],
  curve = summary(survfit(y ~ 1, conf.type = "log-log"), horizons)[c("surv", "lower", "upper")]
)

# Competing events. A competing event at an infinite time gives Wolbers' concordance.
# CSC has another convention for tied events than survfit, so it is given no ties.
untied <- transform(data, time = time - seq_len(n) / (4 * n))
cause_model <- CSC(Hist(time, status) ~ risk, untied, ties = "breslow")
incidence <- predict(cause_model, data, horizons, cause = 1)$absRisk
scores <- lapply(list(auc = plogis(data$risk) %o% rep(1, 3), brier = incidence), function(predictions) {
  Score(
    list(model = predictions), Hist(time, status) ~ 1, data,
    times = horizons, cause = 1, se.fit = FALSE
  )
})
aalen_johansen <- survfit(Surv(time, state) ~ 1, data)
censoring <- prodlim(Hist(time, status != 0) ~ 1, data, reverse = TRUE)
weights <- 1 / c(1, censoring$surv)[match(data$time, censoring$time)]
is_later <- with(data, outer(time, time, "<") | outer(time, ifelse(event, NA, time), "==") %in% TRUE)
pair_weights <- with(data, (event & time <= max(horizons)) * weights * ifelse(
  is_later, weights, rep((status == 2) * weights, each = n)
))
competing <- list(
  slope = unname(coef(cause_model$models[[1]])),
  incidence = incidence,
  cuminc = timepoints(cuminc(data$time, data$status), horizons)$est[1, ],
  cuminc_error = summary(aalen_johansen, horizons)$std.err[, 2],
  wolbers = concordance(Surv(ifelse(status == 2, 1e6, time), event) ~ risk, data, reverse = TRUE)$concordance,
  harrell = concordance(Surv(time, event) ~ risk, data, reverse = TRUE)$concordance,
  uno = weighted.mean((sign(outer(data$risk, data$risk, "-")) + 1) / 2, pair_weights),
  auc = scores$auc$AUC$score$AUC,
  brier = with(scores$brier$Brier$score, Brier[model == "model"]),
  null_brier = with(scores$brier$Brier$score, Brier[model != "model"])
)

# Both
data$id <- seq_len(n)
truncated <- survfit(Surv(entry, time, state) ~ 1, data, id = id)
multistate <- coxph(Surv(entry, time, state) ~ risk, data, id = id, ties = "breslow")
both <- list(
  cuminc = summary(truncated, horizons)$pstate[, 2],
  influence = residuals(truncated, times = horizons[2])[, 2],
  slope = unname(coef(multistate)[1]),
  incidence = t(summary(survfit(multistate, data["risk"]), horizons)$pstate[, , 2])
)

packages <- c("survival", "cmprsk", "riskRegression", "glmnet")
jsonlite::write_json(
  c(
    list(versions = sapply(packages, function(p) format(packageVersion(p)), simplify = FALSE)),
    data[c("time", "status", "entry", "cohort", "risk")],
    list(
      x = x, horizons = horizons, penalties = penalties, glmnet = fits,
      delayed = delayed, competing = competing, both = both
    )
  ),
  "follow_up.json",
  auto_unbox = TRUE, digits = 8
)
