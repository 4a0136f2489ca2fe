# Fit the job given as JSON with the package that the first argument names: brms or rstanarm.
arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
job <- jsonlite::fromJSON(arguments[2])
suppressPackageStartupMessages(library(package, character.only = TRUE))
data <- read.csv(job$data, stringsAsFactors = TRUE)
cores <- parallel::detectCores()
evaluate_text <- function(text) if (!is.null(text)) eval(str2lang(text))
get_time <- function() as.numeric(Sys.time())

if (package == "brms") {
  fit_model <- function() brm(evaluate_text(job$formula), data, job$family, evaluate_text(job$prior),
                          cores = cores, backend = "cmdstanr", seed = 1, refresh = 0, silent = 2)
  refit_model <- function(fit) update(fit, newdata = data[-1, ], cores = cores, refresh = 0, silent = 2)
} else {
  formula <- evaluate_text(if (is.null(job$lme4)) job$formula else job$lme4)
  family <- sub("bernoulli", "binomial", job$family)
  fit_model <- function(rows = data) stan_glmer(formula, rows, family, cores = cores, seed = 1, refresh = 0)
  refit_model <- function(fit) fit_model(data[-1, ])
}
fit <- fit_model()
result <- list(finished = get_time())
status <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
result$peak_mb <- as.numeric(gsub("\\D", "", status)) %/% 1024  # of R alone, without the chains' processes
if (job$refit) result$refit <- system.time(refit_model(fit))[["elapsed"]]

draws <- posterior::as_draws_array(as.array(fit))
latent <- "^(r_|s_|zgp_|Xme_|Ymi_|sdb_|b\\[|lp__|lprior|Intercept)"
names <- grep(latent, posterior::variables(draws), value = TRUE, invert = TRUE)
ess <- posterior::summarise_draws(posterior::subset_draws(draws, names), "ess_bulk", "ess_tail")
result$bulk_ess <- floor(min(ess$ess_bulk))
result$tail_ess <- floor(min(ess$ess_tail))
result$divergences <- rstan::get_num_divergent(if (package == "brms") fit$fit else fit$stanfit)
cat("\n", jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA), "\n")
