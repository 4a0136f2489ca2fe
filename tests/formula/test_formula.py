"""Term algebra, group terms and bf()."""

import pytest
from support import parse_formula

from brmx.errors import BrmxError, BrmxWarning
from brmx.formula import bf, parse, parse_predictor


def format_terms(term_list):
    terms = [":".join(map(str, term)) for term in term_list.terms]
    return " ".join([str(int(term_list.intercept)), *terms])


# From R's terms(): the intercept, then the term labels.
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(a+b)*(c+d)", "1 a b c d a:c a:d b:c b:d"),
        ("(a+b)/(c+d)", "1 a b a:b:c a:b:d"),
        ("(a+b)%in%(c+d)", "1 a:c:d b:c:d"),
        ("(a+b+c+d)^3", "1 a b c d a:b a:c a:d b:c b:d c:d a:b:c a:b:d a:c:d b:c:d"),
        ("a-0", "1 a"),
        ("a-(b-1)", "1 a"),
        ("a*(b-1)", "0 a b a:b"),
        ("-a+a", "1 a"),
        ("(1+a):b", "1 a:b"),
    ],
)
def test_terms_match_r(text, expected):
    assert format_terms(parse_predictor(parse(text)).population) == expected


def test_a_power_of_one_term_warns():
    with pytest.warns(BrmxWarning, match=r"I\(x\^2\)"):
        assert format_terms(parse_predictor(parse("x**2")).population) == "1 x"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(x | g)", [("1 x", "g", True, None)]),
        ("(x - 1 || `my g`)", [("0 x", "my g", False, None)]),
        ("(1 | p | a:b)", [("1", "a:b", True, "p")]),
        ("(1 | a/b)", [("1", "a", True, None), ("1", "a:b", True, None)]),
        ("(1 | 2 | a + b)", [("1", "a", True, "2"), ("1", "b", True, "2")]),
        ("(x | gr(g, cor = FALSE, id = 'p'))", [("1 x", "g", False, "p")]),
        ("(1 | g) + (1 | h) - (1 | g)", [("1", "h", True, None)]),
    ],
)
def test_group_terms(text, expected):
    groups = parse_predictor(parse(text)).groups
    assert [(format_terms(term.terms), term.group, term.correlated, term.id) for term in groups] == expected


def test_offsets_and_specials_are_separated():
    predictor = parse_predictor(parse("offset(log(t)) + x * mo(k) + offset(u) + s(z)"))
    assert format_terms(predictor.population) == "1 x"
    assert predictor.offsets == (parse("log(t)"), parse("u"))
    assert [":".join(map(str, term)) for term in predictor.specials] == ["mo(k)", "s(z)", "x:mo(k)"]


@pytest.mark.parametrize(
    ("text", "terms", "center"),
    [
        ("y ~ x", "1 x", True),
        ("y ~ 0 + x", "0 x", False),
        ("y ~ 0 + Intercept + x", "1 x", False),
        ("bf(y ~ x, center = FALSE)", "1 x", False),
        ("log(y) | weights(w) ~ . - z", "1 x", True),
    ],
)
def test_intercept_and_dot(text, terms, center):
    population = parse_formula(text, ["y", "w", "x", "z"]).predictors["mu"].population
    assert (format_terms(population), population.center) == (terms, center)


def test_bf_with_all_components():
    formula = parse_formula(
        "bf(y | trials(n) + resp_weights(w) ~ s(x) + (u | g), 'a + b ~ z', nu = 2 * 2, family = student())"
        " + lf(phi ~ offset(o), center = FALSE)",
        [],
    )
    assert formula.additions == {"trials": parse("trials(n)"), "weights": parse("weights(w)")}
    centred = {name: predictor.population.center for name, predictor in formula.predictors.items()}
    assert list(centred.items()) == [("mu", True), ("a", True), ("b", True), ("phi", False)]
    assert (formula.fixed, formula.family) == ({"nu": 4.0}, parse("student()"))
    assert formula.lines[1:] == ("a ~ z", "b ~ z", "phi ~ offset(o)", "nu = 4")
    assert formula.columns == ("y", "n", "w", "x", "u", "g", "z", "o")


def test_successes_and_failures_become_trials():
    formula = parse_formula("cbind(H, AB - H) ~ 1", []).with_counts_as_trials()
    assert (formula.response, formula.additions) == (parse("H"), {"trials": parse("trials(H + (AB - H))")})


def test_bf_helper():
    text = bf("y~x # mean", "sigma~z", nu=4, center=False, family="student")
    assert text == "bf(y ~ x, sigma ~ z, nu = 4, center = FALSE, family = student)"
    assert (
        bf("y~x", family="student", nu=4, center=True) == "bf(y ~ x, family = student, nu = 4, center = TRUE)"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ (1 | mm(a))", "two or more"),
        ("y ~ (1 | gr(g, pw = w))", "does not support"),
        ("y ~ (s(x) | g)", "does not support"),
        ("~ x", "not a formula"),
        ("y ~ x ~ z", "not a formula"),
        ("y ~ x + 1 | g", "parentheses"),
        ("y ~ x:(1 | g)", "interaction"),
        ("y ~ (0 | g)", "no effects"),
        ("y ~ (x | 1)", "grouping columns"),
        ("y ~ 2 * x", r"I\(2 \* x\)"),
        ("y ~ 1 / x", r"I\(1/x\)"),
        ("y | n ~ x", r"trials\(n\)"),
        ("y | se(a) + se(b) ~ x", "twice"),
        ("bf(y ~ x, nu ~ 1, nu = 2)", "twice"),
        ("bf(y ~ x, nu = z)", "finite number"),
    ],
)
def test_invalid_formula_raises(text, message):
    with pytest.raises(BrmxError, match=message):
        parse_formula(text, [])
