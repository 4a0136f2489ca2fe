"""A predictor written as arithmetic on columns and on parameters that have separate formulas."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import pandas as pd
from jax.scipy import special

from brmx.arrays import Array, Values
from brmx.design import Variable, get_column_names
from brmx.design.functions import FUNCTIONS as DATA_FUNCTIONS
from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula import Call, Expression, Name, find_variables
from brmx.formula.inspection import find_functions
from brmx.terms.base import Design, LinearPredictor, PredictorTerm
from brmx.terms.context import TermContext


def _compute_power(base: Array, exponent: Array) -> Array:
    """Return `base**exponent`, with a finite derivative at a base of zero."""
    is_zero = base == 0
    return jnp.where(
        is_zero, 0.0 ** jax.lax.stop_gradient(exponent), jnp.where(is_zero, 1.0, base) ** exponent
    )


def _convert_to_indicator(comparison: Callable[..., Array]) -> Callable[..., Array]:
    return lambda left, right: 1.0 * comparison(left, right)


SAME_IN_JAX = (
    *("exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "sqrt", "cbrt", "square", "abs", "fabs"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
    *("atan2", "hypot", "fmin", "fmax", "fmod", "floor", "ceil"),
)
# By Stan's names, and R's where they differ.
FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(jnp, name) for name in SAME_IN_JAX},
    **dict.fromkeys(("(", "I"), lambda x: x),
    **dict.fromkeys(("^", "pow"), _compute_power),
    **dict.fromkeys(("inv_logit", "plogis"), jax.nn.sigmoid),
    **dict.fromkeys(("logit", "qlogis"), special.logit),
    **dict.fromkeys(("Phi", "pnorm"), special.ndtr),
    **dict.fromkeys(("inv_Phi", "qnorm"), special.ndtri),
    **dict.fromkeys(("min", "pmin"), jnp.minimum),
    **dict.fromkeys(("max", "pmax"), jnp.maximum),
    **dict.fromkeys(("ifelse", "if_else"), lambda condition, yes, no: jnp.where(condition != 0, yes, no)),
    "+": lambda x, y=0.0: x + y,
    "-": lambda x, y=None: -x if y is None else x - y,
    "*": jnp.multiply,
    "/": jnp.divide,
    "<": _convert_to_indicator(jnp.less),
    "<=": _convert_to_indicator(jnp.less_equal),
    ">": _convert_to_indicator(jnp.greater),
    ">=": _convert_to_indicator(jnp.greater_equal),
    "inv": jnp.reciprocal,
    "inv_sqrt": jax.lax.rsqrt,
    "step": lambda x: 1.0 * (x >= 0),
    "int_step": lambda x: 1.0 * (x > 0),
    "fdim": lambda x, y: jnp.maximum(x - y, 0.0),
    "erf": special.erf,
    "erfc": special.erfc,
    "lgamma": special.gammaln,
    "tgamma": special.gamma,
    "log1m": lambda x: jnp.log1p(-x),
    "log1p_exp": jax.nn.softplus,
    "log_inv_logit": jax.nn.log_sigmoid,
    "log_sum_exp": jnp.logaddexp,
    "inv_cloglog": lambda x: -jnp.expm1(-jnp.exp(x)),
    "Phi_approx": lambda x: jax.nn.sigmoid(0.07056 * x**3 + 1.5976 * x),
}


@dataclass(frozen=True)
class NonLinear(PredictorTerm):
    """An expression of the non-linear parameters `inputs`, and of `covariates`.

    The covariates are the largest subexpressions that depend only on the data.
    """

    expression: Expression
    inputs: tuple[LinearPredictor, ...]
    covariates: tuple[Variable, ...]

    @classmethod
    def from_data(
        cls,
        predictor: LinearPredictor,
        expression: Expression,
        nlpars: Mapping[str, LinearPredictor],
        frame: pd.DataFrame,
    ) -> NonLinear:
        subexpressions = dict.fromkeys(_find_data_expressions(expression, nlpars))
        covariates = tuple(Variable.from_data(node, frame, allow_infinite=True) for node in subexpressions)
        for covariate in covariates:
            if covariate.levels not in (None, ("FALSE", "TRUE")) or len(covariate.column_labels) > 1:
                raise BrmxError(
                    f"'{covariate.expression}' must be one column of numbers to stand in a non-linear "
                    "formula. Put a factor in the formula of a parameter, or compare it, as in (f == 'a')."
                )
        inputs = tuple(nlpars[name] for name in find_variables(expression, nlpars) if name in nlpars)
        return cls(predictor, expression, inputs, covariates)

    @property
    def covariate_names(self) -> list[str]:
        return list(get_column_names(self.covariates))

    def _get_data_key(self, covariate: Variable) -> str:
        return self.predictor.get_data_key(str(covariate.expression))

    def build_design(self, frame: pd.DataFrame) -> Design:
        data = {
            self._get_data_key(covariate): covariate.evaluate(frame).reshape(len(frame))
            for covariate in self.covariates
        }
        return Design(data=data)

    def compute_predictor_terms(self, context: TermContext) -> Values:
        leaves: dict[Expression, Array] = {}
        for nlpar in self.inputs:
            leaves[Name(nlpar.dpar)] = context.get_predictor(nlpar)
        for covariate in self.covariates:
            leaves[covariate.expression] = context.data[self._get_data_key(covariate)]

        def evaluate_node(node: Expression) -> Array:
            if node in leaves:
                return leaves[node]
            assert isinstance(node, Call)
            return FUNCTIONS[node.function](*map(evaluate_node, node.args))

        return {self.predictor.name: evaluate_node(self.expression)}


def _find_data_expressions(expression: Expression, nlpars: Collection[str]) -> Iterator[Expression]:
    is_data = not set(find_variables(expression, nlpars)) & set(nlpars)
    if is_data and set(find_functions(expression)) <= {*DATA_FUNCTIONS, "c"} - {"min", "max"}:
        yield expression
    elif isinstance(expression, Call):
        _check_call(expression)
        for argument in expression.args:
            yield from _find_data_expressions(argument, nlpars)


def _check_call(call: Call) -> None:
    if call.function not in FUNCTIONS:
        names = sorted(name for name in FUNCTIONS if name[0].isalpha())
        raise BrmxError(
            f"{make_unknown_name_error('function in a non-linear formula', call.function, names)} "
            "Group terms and special terms belong in the formula of a parameter."
        )
    try:
        jax.eval_shape(lambda *xs: FUNCTIONS[call.function](*xs), *[1.0] * len(call.args))
    except TypeError:
        raise BrmxError(f"'{call}' has the wrong number of arguments.") from None
    if call.keywords:
        raise BrmxError(f"In a non-linear formula, give the arguments of '{call}' without names.")
