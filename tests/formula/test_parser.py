"""The grammar, deparsing, and constants."""

import contextlib
import math
import random

import pytest
from support import parse_formula

from brmx.errors import BrmxError
from brmx.formula import (
    Call,
    Literal,
    Name,
    bind_arguments,
    evaluate_constant,
    find_variables,
    get_operands,
    parse,
)


def format_tree(node):
    if not isinstance(node, Call):
        return str(node)
    return f"[{node.function} {' '.join(map(format_tree, node.args))}]"


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("a - b + c", "[+ [- a b] c]"),
        ("-a^2", "[- [^ a 2]]"),
        ("a^b**-c", "[^ a [^ b [- c]]]"),
        ("-1:3", "[: [- 1] 3]"),
        ("a * b %in% c:d", "[* a [%in% b [: c d]]]"),
        ("a %/% b / c %% d", "[/ [%/% a b] [%% c d]]"),
        ("!a + b != c & d | e", "[| [& [! [!= [+ a b] c]] d] e]"),
        ("a * !b > c", "[* a [! [> b c]]]"),
        ("y | w ~ x | p || g", "[~ [| y w] [|| [| x p] g]]"),
        ("~ (1 | g)", "[~ [( [| 1 g]]]"),
    ],
)
def test_precedence_matches_r(text, tree):
    assert format_tree(parse(text)) == tree


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a%in%b+a %% b*a / b", "a %in% b + a%%b * a/b"),
        (
            "c(1e5,1e-4,.0001234,123456,150000,1e-3,2.)",
            "c(1e+05, 1e-04, 0.0001234, 123456, 150000, 0.001, 2)",
        ),
        ("0.1234567890123456789", "0.123456789012346"),
        ("f('a\"b',`a b`=TRUE,x=NULL,'y'=NA)", 'f("a\\"b", `a b` = TRUE, x = NULL, y = NA)'),
        ("y ~ # first\n splines::bs(Sepal.Length) +\n größe + `x`", "y ~ bs(Sepal.Length) + größe + x"),
    ],
)
def test_deparse_matches_r(text, expected):
    assert str(parse(text)) == expected


def test_literals_keep_their_type():
    assert len({parse(text) for text in ("1", "1L", "TRUE", "'1'", "NA", "NA", "T", "`TRUE`")}) == 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ x +", "  y ~ x +\n         ^"),
        ("y ~ x z", "  y ~ x z\n        ^"),
        ("y ~ x +\nd$x", "  d$x\n   ^"),
        ("y ~ `x", "never closed"),
        ("y = x", "Write '~'"),
        ("", "ends too soon"),
    ],
)
def test_syntax_error_shows_the_position(text, expected):
    with pytest.raises(BrmxError) as error:
        parse(text)
    assert expected in str(error.value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2 + 7 %% 4", -1.0),
        ("log(8, base = 2) * sqrt(4)", 6.0),
        ("2 * pi", 2 * math.pi),
        ("c(1:3, c(5)) / 2", (0.5, 1.0, 1.5, 2.5)),
        ("c('a', 'b')", ("a", "b")),
        ("-Inf", -math.inf),
        ("!T", False),
        ("NULL", None),
    ],
)
def test_constants(text, value):
    assert evaluate_constant(parse(text)) == pytest.approx(value)


@pytest.mark.parametrize(
    "text", ["x", "'a' + 1", "1:1e9", "1:Inf", "c(1, 2) + 1:3", "exp()", "f(1)", "-NULL"]
)
def test_non_constant_raises(text):
    with pytest.raises(BrmxError):
        evaluate_constant(parse(text))


def test_arguments_bind_by_name_then_position():
    bound = bind_arguments(parse("f(1, 2, al = 3)"), "alpha", "beta", "gamma", "delta")
    assert bound == {"alpha": Literal(3.0), "beta": Literal(1.0), "gamma": Literal(2.0)}


@pytest.mark.parametrize(
    ("text", "message"), [("f(c = 1)", "Unknown"), ("f(a = 1, a = 2)", "twice"), ("f(1, 2, 3)", "too many")]
)
def test_invalid_arguments_raise(text, message):
    with pytest.raises(BrmxError, match=message):
        bind_arguments(parse(text), "a", "b")


def test_variables_are_columns_only():
    expression = parse("poly(z, 2, raw = T) + C(f, contr.sum):sin(pi * z) + s(x, by = g)")
    assert find_variables(expression) == ("z", "f", "x", "g")
    assert find_variables(parse("T + pi"), columns=["T"]) == ("T",)


def test_a_long_sum_keeps_its_order():
    names = [f"x{number}" for number in range(2000)]
    expression = parse(" + ".join(names))
    assert get_operands(expression, "+") == list(map(Name, names))
    assert hash(parse(str(expression))) == hash(expression)
    assert parse_formula(f"y ~ {expression}", []).columns == ("y", *names)


@pytest.mark.parametrize(
    "right",
    [
        pytest.param("(" * 20_000 + "x" + ")" * 20_000, id="parentheses"),
        pytest.param("-" * 20_000 + "x", id="signs"),
        pytest.param("x" + " - x" * 10_000, id="differences"),
        pytest.param("x" * 200_000, id="length"),
        pytest.param("*".join(f"x{number}" for number in range(40)), id="products"),
        pytest.param("(" + "+".join(f"x{number}" for number in range(2000)) + ")^1e9", id="power"),
    ],
)
def test_oversized_formula_raises(right):
    with pytest.raises(BrmxError, match=r"limit|deep"):
        parse_formula(f"y ~ {right}", [])


ATOMS = ["a", "b", ".", "0", "1", "2", "1e-7", "NA", "NULL", "T", "'y ~ a'", "`a b`", "Intercept"]
OPERATORS = ["+", "+", "-", "*", "/", ":", "^", "%in%", "%%", "|", "||", "~", "&", ">", ",", "="]
OPENINGS = ["(", "(", "-(", "!(", "bf(", "lf(", "gr(", "C(", "offset(", "s(", "cbind(", "c("]


def generate_text(generator, depth):
    if depth == 0 or generator.random() < 0.2:
        return generator.choice(ATOMS)
    text = f" {generator.choice(OPERATORS)} ".join(generate_text(generator, depth - 1) for _ in range(2))
    return f"{generator.choice(OPENINGS)}{text})" if generator.random() < 0.5 else text


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::brmx.errors.BrmxWarning")
def test_random_text_round_trips_or_raises():
    generator = random.Random(1)
    for _ in range(1500):
        text = generator.choice(["{}", "y ~ {}", "y ~ (1 | {})", "bf(y ~ a, nu = {})", "{} ~ a"])
        text = text.format(generate_text(generator, generator.randint(1, 3)))
        with contextlib.suppress(BrmxError):
            expression = parse(text)
            assert parse(str(expression)) == expression
            parse_formula(text, ["y", "a", "b"])
