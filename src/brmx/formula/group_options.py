"""The grouping expression after a group term's bar: plain factors, `gr()` or `mm()`."""

from dataclasses import dataclass, replace

from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula.arithmetic import evaluate_flag
from brmx.formula.inspection import bind_arguments, find_functions
from brmx.formula.nodes import Call, Expression, Literal, Name

SHARED_ARGUMENTS = ("by", "cor", "id", "pw", "cov", "dist")
DEFAULTS = {"scale": Literal(True), "cor": Literal(True), "dist": Literal("gaussian")}
DISTRIBUTIONS = ("gaussian", "student")


@dataclass(frozen=True)
class GroupOptions:
    """The options of `gr()` and `mm()`. The defaults give independent normal effects and one level per row.

    Under `mm()`, `weights` and `by` are empty or have one entry for each member.
    """

    members: tuple[Expression, ...] = ()
    weights: tuple[Expression, ...] = ()
    scale: bool = True
    by: tuple[Expression, ...] = ()
    cov: str = ""  # a name in data2
    is_student: bool = False


def bind_grouping_arguments(part: Expression) -> dict[str, Expression]:
    """Return the non-NULL arguments by name, with defaults. "group" is the factor, or `mm()` of members."""
    match part:
        case Call("gr"):
            arguments = bind_arguments(part, "group", *SHARED_ARGUMENTS, required=1)
        case Call("mm", members):
            arguments = bind_arguments(replace(part, args=()), "weights", "scale", *SHARED_ARGUMENTS)
            arguments["group"] = Call("mm", members)
        case _:
            arguments = {"group": part}
    return DEFAULTS | {
        name: value for name, value in arguments.items() if name == "group" or value != Literal(None)
    }


def parse_group_options(part: Expression, arguments: dict[str, Expression]) -> GroupOptions:
    """Validate the bound `arguments` of the grouping expression `part`, and convert them to options."""
    if "pw" in arguments:
        raise BrmxError(f"brmx does not support the argument 'pw', as in '{part}'.")
    members = part.args if isinstance(part, Call) and part.function == "mm" else None
    if members is not None and (len(members) < 2 or not all(map(_is_single_factor, members))):
        raise BrmxError(f"'{part}' must list two or more grouping columns, as in mm(g1, g2).")
    distribution = _parse_identifier(arguments["dist"], part, "dist")
    if distribution not in DISTRIBUTIONS:
        raise make_unknown_name_error("value of dist", distribution, DISTRIBUTIONS)
    return GroupOptions(
        members or (),
        _split_by_member(arguments.get("weights"), members, "weights"),
        evaluate_flag(arguments["scale"]),
        _split_by_member(arguments.get("by"), members, "by"),
        _parse_identifier(arguments["cov"], part, "cov") if "cov" in arguments else "",
        distribution == "student",
    )


def _is_single_factor(member: Expression) -> bool:
    return not isinstance(member, Literal) and all(
        function[0].isalpha() and function not in ("gr", "mm") for function in find_functions(member)
    )


def _parse_identifier(value: Expression, part: Expression, argument: str) -> str:
    match value:
        case Name(identifier) | Literal(str(identifier)) if identifier:
            return identifier
    raise BrmxError(f"In '{part}', {argument} must be a plain name, not '{value}'.")


def _split_by_member(
    value: Expression | None, members: tuple[Expression, ...] | None, argument: str
) -> tuple[Expression, ...]:
    match value:
        case None:
            return ()
        case _ if members is None:
            return (value,)
        case Call("cbind", columns, ()) if len(columns) == len(members):
            return columns
    example = ", ".join(f"{argument[0]}{k + 1}" for k in range(len(members or ())))
    raise BrmxError(
        f"In mm(), {argument} needs a column for each member, as in {argument} = cbind({example})."
    )
