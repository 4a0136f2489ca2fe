# Record what brms builds for splines and Gaussian processes. Run from the repository's root.
suppressPackageStartupMessages({ library(brms); library(jsonlite) })
data <- transform(read.csv("tests/fixtures/data/curves.csv"), o = ordered(f), l = w > 1, two = 2)
# The first rows, and two that lie beyond the data.
newdata <- transform(data[c(1:4, 6, 4), ], x = c(x[1:4], -3, 14), t = c(t[1:4], 30, -5))
without_knots <- c(
  's(x)', 's(x, k = 5, m = 1)', 's(x, m = 3)', 's(log(w), k = 4)', 's(x, bs = "cr")', 's(t, bs = "cc")',
  's(x, z)', 's(x, z, t, k = 20)', 's(x, by = f, k = 5)', 's(x, by = o, k = 5)', 's(x, by = l, k = 5)',
  's(x, by = w, k = 5)', 's(x, by = w, bs = "cc", k = 5)', 's(x, by = two, k = 5)',
  't2(x)', 't2(x, z)', 't2(x, t, bs = c("tp", "cc"), k = c(4, 5))', 't2(x, z, t, k = 4)',
  't2(x, z, t, d = c(2, 1), k = c(8, 4))', 't2(x, z, by = f, k = 4)', 't2(x, z, by = w, k = 4)',
  'gp(u)', 'gp(x, z, iso = FALSE, scale = FALSE)', 'gp(u, k = 4)', 'gp(u, k = 4, gr = FALSE)',
  'gp(u, k = 4, scale = FALSE, c = 2)', 'gp(u, z, k = 3)', 'gp(u, z, k = 3, iso = FALSE, c = c(1.5, 2))',
  'gp(u, by = f, k = 3)', 'gp(u, by = f, k = 3, cmc = FALSE)', 'gp(u, by = w, k = 3)',
  'gp(u, z, by = f, iso = FALSE, k = 2)'
)
cases <- c(lapply(without_knots, function(term) list(term = term)), list(
  list(term = 's(t, bs = "cc", k = 6)', knots = list(t = c(0, 24))),
  list(term = 's(t, bs = "cc", k = 5)', knots = list(t = c(0, 3, 9, 15, 24))),
  list(term = 's(x, bs = "cr", k = 4)', knots = list(x = c(1, 2, 5, 9)))
))

gp_columns <- function(built, name) {
  part <- function(prefix) built[[sub("Xgp", prefix, name)]]
  or_else <- function(x, default) if (is.null(x)) default else as.vector(x)
  rows <- or_else(part("Igp"), seq_len(nrow(data)))
  columns <- matrix(0, nrow(data), ncol(built[[name]]))
  columns[rows, ] <- built[[name]][or_else(part("Jgp"), seq_along(rows)), , drop = FALSE] * or_else(part("Cgp"), 1)
  columns[1:6, ]
}

record <- function(case) {
  fit <- brm(as.formula(paste("y ~", case$term)), data, knots = case$knots, empty = TRUE)
  priors <- as.data.frame(unclass(default_prior(fit$formula, data, knots = case$knots)))
  case$priors <- subset(priors, !class %in% c("Intercept", "sigma"), c(class, coef, prior))
  if (startsWith(case$term, "gp")) {
    built <- standata(fit$formula, data)
    if (grepl("k =", case$term)) {
      case$columns <- do.call(cbind, lapply(grep("^Xgp_1", names(built), value = TRUE), gp_columns, built = built))
    }
  } else {
    built <- standata(fit, newdata = newdata)
    case$unpenalised <- built$Xs
    case$blocks <- unname(lapply(built[grep("^Zs", names(built))], function(z) {
      list(width = ncol(z), covariance = tcrossprod(z))
    }))
  }
  case
}
write_json(lapply(cases, record), "tests/fixtures/bases.json", auto_unbox = TRUE, digits = I(8))
