# Records brms's criteria for one small model. Run from the repository's root.
library(brms)
data <- read.csv("tests/fixtures/data/mtcars.csv")
fit <- brm(mpg ~ wt + (1 | cyl), data, iter = 6000, warmup = 1000, seed = 1, refresh = 0,
           control = list(adapt_delta = 0.99), backend = "cmdstanr")
folds <- rep(1:4, 8)
estimates <- function(result) list(
  elpd = result$estimates[1, 1], se = result$estimates[1, 2], p = result$estimates[2, 1],
  pointwise = result$pointwise[, 1]
)
jsonlite::write_json(
  list(
    brms = as.character(packageVersion("brms")), loo = estimates(loo(fit)), waic = estimates(waic(fit)),
    folds = folds, kfold = estimates(kfold(fit, folds = folds)),
    bayes_R2 = bayes_R2(fit)[1, ], loo_R2 = loo_R2(fit)[1, ]
  ),
  "tests/fixtures/criteria.json", auto_unbox = TRUE, digits = 5
)
