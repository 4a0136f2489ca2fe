"""A term that is defined here, and registered with one entry, works in every stage."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import brmx
from brmx.design import Variable
from brmx.design.variable import read_numeric_column
from brmx.formula import bind_arguments
from brmx.formula.arithmetic import evaluate_number
from brmx.parameters.scalars import Scalars
from brmx.priors.rows import Prior
from brmx.stored_types import stored_as
from brmx.terms.base import Design, PredictorTerm, Term
from brmx.terms.capabilities import is_linear_term
from brmx.terms.registry import register_term
from brmx.terms.variables import SummaryVariable


@stored_as("Cycle", "time", "period")
@dataclass(frozen=True)
class Cycle(PredictorTerm):
    """`cycle(time, period)`: a sine and a cosine, whose coefficients have a new prior class."""

    time: Variable
    period: float

    labels = ("cycle_sin", "cycle_cos")

    def get_default_priors(self):
        return [Prior("normal(0, 5)", self.predictor.get_prior_key("cycle"))]

    def build_parameters(self, priors):
        prior = priors.resolve_scalar(self.predictor.get_prior_key("cycle"))
        return [Scalars("cycle", self.labels, (prior, prior), np.zeros(2), np.ones(2), is_linear=True)]

    def build_design(self, frame):
        angles = 2 * np.pi * self.time.evaluate(frame) / self.period
        return Design({"cycle": (self.predictor.name, np.column_stack([np.sin(angles), np.cos(angles)]))})

    def get_summary_variables(self, values):
        return [
            SummaryVariable(label, "cycle", label, value, table_title="Cycles")
            for label, value in zip(self.labels, values["cycle"], strict=True)
        ]


def build_cycle_terms(predictor, call, frame, knots):
    arguments = bind_arguments(call, "time", "period", required=2)
    time = read_numeric_column(arguments["time"], "in cycle()", frame)
    return [Cycle(predictor, time, evaluate_number(arguments["period"]))]


register_term("cycle", build_cycle_terms)


def test_a_registered_term_fits_summarises_predicts_scores_and_saves(tmp_path):
    data = pd.DataFrame({"month": np.arange(120)})
    data["y"] = 1 + 2 * np.sin(2 * np.pi * data.month / 12) + np.random.default_rng(1).normal(0, 0.3, 120)
    prior = "prior(normal(0, 3), class = cycle)"
    fit = brmx.brm("y ~ cycle(month, period = 12)", data, prior=prior, chains=2, iter=1000, seed=1)
    assert fit.prior_summary().set_index("class").prior["cycle"] == "normal(0, 3)"

    summary = fit.summary()
    np.testing.assert_allclose(summary.other_pars["Cycles"].Estimate, [2, 0], atol=0.15)
    assert "Cycles:" in repr(summary)

    draws, new_data = fit.as_draws_df(), {"month": [123]}
    np.testing.assert_allclose(fit.posterior_epred(new_data)[:, 0], draws.b_Intercept + draws.cycle_sin)
    assert fit.loo().p == pytest.approx(4, abs=1)

    loaded = brmx.load(fit.save(tmp_path / "fit"))
    assert repr(loaded.summary()) == repr(summary)
    np.testing.assert_array_equal(
        loaded.posterior_predict(new_data, seed=1), fit.posterior_predict(new_data, seed=1)
    )


@pytest.mark.parametrize("method_name", ["compute_predictor_terms", "compute_outputs", "transform_family"])
def test_a_term_that_can_bypass_its_design_is_not_linear_by_default(method_name):
    members = {method_name: lambda self, argument: None}
    assert is_linear_term(Term())
    assert not is_linear_term(type("Undeclared", (Term,), members)())
    assert is_linear_term(type("Declared", (Term,), members | {"is_linear_in_training": True})())
