"""Parses a formula into products of checked expressions. It sees no data and runs none of the formula."""

import ast
import re
from dataclasses import dataclass, field
from functools import lru_cache
from math import comb, prod
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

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


def reference_to(column: str) -> str:
    """The expression for a column."""
    tree = ast.parse(f"Q({column!r})", mode="eval").body
    try:
        plain = ast.parse(column, mode="eval").body
    except (SyntaxError, ValueError):
        plain = tree
    return ast.unparse(plain if column_name(plain) == column else tree)


@lru_cache
def parse_formula(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise InputError(f"`formula` is longer than the limit of {MAX_LENGTH:,} characters.")
    if "~" in (body := " ".join(text.split()).removeprefix("~")):
        raise InputError("`formula` lists the predictors only: drop the `~` and what stands before it.")
    formula = Formula(body)
    try:
        parser = DefaultFormulaParser(feature_flags=set())
        if _most_terms(parser.get_ast(body)) > 20 * MAX_TERMS:
            raise ValueError(f"it expands past the limit of {MAX_TERMS} terms; drop some interactions")
        terms = sorted(parser.get_terms(body).root, key=lambda term: term.degree)
        if not body or not terms or str(terms[0]) != "1":
            raise ValueError("it needs an intercept and its predictors, as in `age + sex`; drop any `- 1` or `0 +`")
        formula.products = [tuple(_expression(factor, formula) for factor in term.factors) for term in terms[1:]]
    except (FormulaicError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"`formula` cannot be used: {cause}.") from None
    if max(len(formula.products) + 1, len(formula.columns) / 2) > MAX_TERMS:
        raise InputError(f"`formula` gives more than the limit of {MAX_TERMS} terms; drop some.")
    if both := formula.numbers & set(formula.categories):
        raise InputError(f"`formula` uses `{min(both)}` both as a category and in arithmetic; choose one.")
    return formula


def _most_terms(root: Any) -> float:
    """An upper bound on the terms of a parsed formula, found before they are spelt out."""
    total, pending = 0.0, [root]
    while pending:
        node = pending.pop()
        symbol = node.operator.symbol if hasattr(node, "operator") else None
        if symbol is None:
            total += 1
        elif symbol in ("+", "-"):
            pending += node.args
        elif symbol in ("**", "^"):
            size, power = int(min(_most_terms(node.args[0]), 1e4)), int(str(node.args[1]))
            if size == 1:  # R's notation reads age^2 as age, without a word
                raise ValueError("write a power inside I(...), as in I(age**2)")
            total += min(comb(size + min(power, 20) - 1, min(power, 20)) * (1 if power < 20 else 10**9), 10**9)
        else:
            total += prod(_most_terms(argument) + (symbol != ":") for argument in node.args) - (symbol != ":")
    return total


def _expression(factor: Any, formula: Formula) -> str:
    if factor.eval_method.value == "literal":
        raise ValueError(f"`{factor.expr}` is a constant, not a predictor; write arithmetic inside I(...)")
    if factor.eval_method.value == "lookup":
        _use(formula, factor.expr)
        return reference_to(factor.expr)
    node = ast.parse(re.sub("`([^`]+)`", lambda quoted: reference_to(quoted[1]), factor.expr), mode="eval").body
    if isinstance(node, ast.Call) and function_name(node) == "C":
        match node.args, node.keywords:
            case [ast.Compare() as test], []:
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
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError("write a power as ** rather than ^")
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
