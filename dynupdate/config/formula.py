"""Parses a formula into products of checked expressions. It sees no data and runs none of the formula."""

import ast
from dataclasses import dataclass, field
from functools import lru_cache

from dynupdate.config.formula_terms import products_of
from dynupdate.config.r_syntax import expression_of, is_condition
from dynupdate.config.r_syntax import reference_to as reference_to
from dynupdate.errors import InputError
from dynupdate.scoring.encoding import MAX_TERMS
from dynupdate.scoring.expressions import FUNCTIONS, column_name, function_name

MAX_LENGTH = 20_000
ALLOWED_FUNCTIONS = sorted({*FUNCTIONS, "C", "cr", "ns"}, key=str.lower)


@dataclass
class Formula:
    text: str
    products: list[tuple[str, ...]] = field(default_factory=list)  # the intercept aside
    columns: list[str] = field(default_factory=list)
    categories: dict[str, str | None] = field(default_factory=dict)  # declared as such, each with its reference level
    numbers: set[str] = field(default_factory=set)  # used in arithmetic


@lru_cache
def parse_formula(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise InputError(f"`formula` is longer than the limit of {MAX_LENGTH:,} characters.")
    formula = Formula(" ".join(text.split()).removeprefix("~"))
    try:
        products = products_of(formula.text, _variable)
        written = dict.fromkeys(variable for product in products for variable in product)
        expressions = {variable: _expression(variable, formula) for variable in written}
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        cause = error if isinstance(error, ValueError) else "it is nested too deeply"
        raise InputError(f"`formula` cannot be used: {cause}.") from None
    formula.products = [tuple(expressions[variable] for variable in product) for product in products]
    if max(len(formula.products) + 1, len(formula.columns) / 2) > MAX_TERMS:
        raise InputError(f"`formula` gives more than the limit of {MAX_TERMS} terms; drop some.")
    if both := formula.numbers & set(formula.categories):
        raise InputError(f"`formula` uses `{min(both)}` both as a category and in arithmetic; choose one.")
    return formula


def _variable(tokens: list[str]) -> str:
    return reference_to(tokens[0].strip("`")) if len(tokens) == 1 else ast.unparse(expression_of(tokens))


def _expression(variable: str, formula: Formula) -> str:
    node = ast.parse(variable, mode="eval").body
    if isinstance(node, ast.Call) and function_name(node) == "C":
        match node.args, node.keywords:
            case [test], [] if is_condition(test):
                node = test
            case [column], [] if name := column_name(column):
                formula.categories.setdefault(name, None)
                node = column
            case [column], [ast.keyword("reference", ast.Constant(label))] if name := column_name(column):
                formula.categories[name] = str(label)
                node = column
            case _:
                raise ValueError('write a category as C(column) or C(column, reference="label")')
    if name := column_name(node):
        _use(formula, name)
        return reference_to(name)
    _check(node, formula)
    return ast.unparse(node)


def _use(formula: Formula, column: str) -> None:
    if column not in formula.columns:
        formula.columns.append(column)


def _check(node: ast.AST, formula: Formula) -> None:
    """Refuse all but columns, numbers, arithmetic and listed functions, and note the columns."""
    children: list[ast.expr] = []
    if name := column_name(node):
        _use(formula, name)
        formula.numbers.add(name)
        return
    match node:
        case ast.Constant(value=int() | float()):
            pass
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [ast.Constant(str())]) if name := column_name(left):
            _use(formula, name)
            formula.categories.setdefault(name, None)
        case ast.BinOp(left, _, right) | ast.Compare(left, [_], [right]):
            children = [left, right]
        case ast.UnaryOp(operand=operand):
            children = [operand]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            children = items
        case ast.Call() if function_name(node) in ALLOWED_FUNCTIONS:
            children = [*node.args, *(keyword.value for keyword in node.keywords)]
        case _:
            raise ValueError(
                f"`{ast.unparse(node)[:80]}` is not allowed. Use columns, numbers, arithmetic, comparisons and these "
                f"functions: {', '.join(ALLOWED_FUNCTIONS)}"
            )
    for child in children:
        _check(child, formula)
