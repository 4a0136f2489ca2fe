# Writes tests/fixtures/questions.json: brms's draws for one small model, and its answers from those draws.
# Run from the repository's root: Rscript tests/questions/record.R
library(brms)
data <- read.csv("tests/fixtures/data/mtcars.csv")
data$gearbox <- ifelse(data$am == 1, "manual", "auto")
formula <- "mpg ~ wt * gearbox + wt * qsec + (1 | cyl)"
fit <- brm(as.formula(formula), data, prior = prior(normal(0, 3), class = b), sample_prior = "yes",
           chains = 2, iter = 1300, warmup = 1000, seed = 1, refresh = 0, backend = "cmdstanr")

questions <- list(
  list(hypothesis = c("wt < 0", "wt:gearboxmanual > -2", "qsec = 1", "exp(wt / 10) = 2 * qsec", "wt:qsec = 0")),
  list(hypothesis = c("gearboxmanual > qsec", "Intercept = 20"), alpha = 0.2, robust = TRUE),
  list(hypothesis = "Intercept > 1", class = "sd", group = "cyl"),
  list(hypothesis = c("sd_cyl__Intercept^2 / (sd_cyl__Intercept^2 + sigma^2) > 0.1", "sigma = 2"), class = ""),
  list(hypothesis = "Intercept > 0", scope = "ranef", group = "cyl"),
  list(hypothesis = "Intercept + 3 * wt < 10", scope = "coef", group = "cyl")
)
grids <- list(
  list(resolution = 5),
  list(effects = "gearbox:wt", resolution = 5, robust = FALSE, prob = 0.8),
  list(effects = "wt", resolution = 5, conditions = data.frame(cyl = c(4, 8), qsec = 17), re_formula = NULL),
  list(effects = "wt:qsec", resolution = 5, int_conditions = list(qsec = c(16, 20)))
)
answers <- function(arguments, ask) lapply(arguments, function(each) list(arguments = each, answer = ask(each)))
jsonlite::write_json(
  list(
    brms = as.character(packageVersion("brms")),
    formula = formula,
    draws = as.list(signif(as.data.frame(fit), 8)),
    hypothesis = answers(questions, function(each) do.call(hypothesis, c(list(fit), each))$hypothesis),
    conditional_effects = answers(grids, function(each) {
      lapply(do.call(conditional_effects, c(list(fit), each)), as.data.frame)
    })
  ),
  "tests/fixtures/questions.json", auto_unbox = TRUE, digits = I(8), null = "null", na = "null", dataframe = "columns"
)
