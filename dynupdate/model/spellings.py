"""Recognises a formula's terms under the names that R, statsmodels, Stata and journals give them."""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass

from dynupdate.config.formula import Formula, reference_to
from dynupdate.scoring.columns import key_of, label_of
from dynupdate.scoring.encoding import Term
from dynupdate.scoring.expressions import column_name, function_name

_INTERCEPTS = {"intercept", "(intercept)", "const", "constant", "(constant)", "_cons"}
_WITH_CONSTANTS = {"center", "scale", "poly", "bs", "rcs"}


@dataclass(frozen=True)
class Multiplicand:
    """One multiplicand of a published term."""

    expression: str
    level: str | None = None  # of the column that `expression` names
    index: int | None = None  # in a basis
    flag: bool = False  # the table gives the effect of TRUE in this column

    @property
    def key(self) -> tuple[str, str | int | None]:
        return key_of(self.expression), self.index if self.level is None else key_of(self.level)


Key = frozenset[tuple[str, str | int | None]]


def key_of_term(term: Term) -> Key:
    parts = []
    for factor in term.factors:
        match ast.parse(factor.expression, mode="eval").body:
            case ast.Compare(left, [ast.Eq()], [ast.Constant(str(level))]) if name := column_name(left):
                parts.append(Multiplicand(name, level))
            case node:
                parts.append(Multiplicand(_normal(node), index=factor.index))
    return frozenset(part.key for part in parts)


def parts_of(name: str, formula: Formula) -> tuple[Multiplicand, ...] | None:
    """None if the name is no term of this formula. A label may itself hold a colon, so each split is tried."""
    if key_of(name) in _INTERCEPTS and key_of(name) not in map(key_of, formula.columns):
        return ()
    name = label_of(name)
    for sign in list(re.finditer(r":|\*| x | \N{MULTIPLICATION SIGN} ", name))[:40]:
        head, rest = name[: sign.start()], name[sign.end() :]
        if _balanced(head) and (first := _part(head.strip(), formula)):
            if others := parts_of(rest, formula):
                return (first, *others)
            break
    return (part,) if (part := _part(name, formula)) else None


def stated_calls(parts: list[Multiplicand]) -> list[ast.Call]:
    """The calls in published terms that spell out their constants."""
    trees = [tree for part in parts if part.level is None and (tree := _parsed(part.expression))]
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return [call for call in calls if function_name(call) in _WITH_CONSTANTS and call.args]


def _balanced(text: str) -> bool:
    return text.count("(") <= text.count(")") and text.count("[") <= text.count("]")


def _parsed(text: str) -> ast.expr | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        quoted = re.sub("`([^`]+)`", lambda name: reference_to(name[1]), text[:2000])
        return ast.parse(re.sub(r"\b[Ll]n\(", "log(", quoted).replace("^", "**"), mode="eval").body
    return None


def _normal(node: ast.expr) -> str:
    match node:
        case ast.Call(func=ast.Name(id="I"), args=[inner]):
            return _normal(inner)
    return column_name(node) or re.sub(r"\b(np|numpy)\.|(?<=\d)\.0\b", "", ast.unparse(node))


def _part(text: str, formula: Formula) -> Multiplicand | None:
    columns = {key_of(name): name for name in formula.columns}
    trees = [ast.parse(each, mode="eval").body for factors in formula.products for each in factors]
    # rms names a spline's columns age, age' and age''.
    for tree in trees:
        match tree:
            case ast.Call(ast.Name("rcs"), [x], [ast.keyword("knots", _)]) | ast.Call(ast.Name("rcs"), [x, ast.List()]):
                if key_of(stem := text.rstrip("'")) == key_of(_normal(x)):
                    knots = tree.keywords[0].value if tree.keywords else tree.args[1]
                    return Multiplicand(f"rcs({_normal(x)}, knots={ast.unparse(knots)})", index=len(text) - len(stem))
    if name := columns.get(key_of(text.strip("`"))):
        return Multiplicand(name)
    bare = [name for tree in trees if (name := column_name(tree))]
    for name in sorted(bare, key=len, reverse=True):
        spelt = rf"(?:Q\(['\"])?`?{re.escape(name)}`?(?:['\"]\))?"
        start = rf"(?:(?:C|factor|as\.factor|relevel)\((?:factor\()?{spelt}(?:,.*?|\).*?)?\)|{spelt})"
        for level in (r"\s*\[(?:T\.)?(.+)\]", r"\s*(?:==?|:)\s*['\"]?(.+?)['\"]?", r" \((.+)\)", r"[_. ]?(.+)"):
            if name not in formula.numbers and (found := re.fullmatch(start + level, text, re.IGNORECASE)):
                # A column of TRUE and FALSE is the number 1 or 0, unless the formula says otherwise.
                flag = key_of(found[1]) == "true" and name not in formula.categories
                return Multiplicand(name, flag=True) if flag else Multiplicand(name, label_of(found[1]))
    plain = re.sub(r"(?<=\))(TRUE|\[T\.True\]|\[True\])$|(?<=\d)(TRUE|\[T\.True\])$", "", text)
    match _parsed(plain):
        case ast.Subscript(value=basis, slice=ast.Constant(int(position))):
            return Multiplicand(_normal(basis), index=position - 1)
        case ast.Call() | ast.BinOp() | ast.Compare() as node:
            return Multiplicand(_normal(node))
    return None
