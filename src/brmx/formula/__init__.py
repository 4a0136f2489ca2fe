"""Parsing of R formulas into a description of a model. This package does not read data."""

from brmx.formula.arithmetic import evaluate_constant
from brmx.formula.formula import Formula
from brmx.formula.inspection import bind_arguments, find_variables, get_operands
from brmx.formula.nodes import Call, Expression, Literal, Name
from brmx.formula.parser import parse
from brmx.formula.predictor import GroupTerm, Predictor, TermList, parse_predictor
from brmx.formula.responses import Formulas, parse_formulas
from brmx.formula.writing import bf, lf, mvbf, nlf, set_mecor, set_rescor

__all__ = [
    "Call",
    "Expression",
    "Formula",
    "Formulas",
    "GroupTerm",
    "Literal",
    "Name",
    "Predictor",
    "TermList",
    "bf",
    "bind_arguments",
    "evaluate_constant",
    "find_variables",
    "get_operands",
    "lf",
    "mvbf",
    "nlf",
    "parse",
    "parse_formulas",
    "parse_predictor",
    "set_mecor",
    "set_rescor",
]
