"""Recognises a formula's terms under the names that R, statsmodels, Stata and journals give them."""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from dynupdate.config.formula import Formula
from dynupdate.config.formula_terms import TOKEN
from dynupdate.config.r_syntax import expression_of
from dynupdate.scoring.columns import key_of, label_of
from dynupdate.scoring.encoding import Term
from dynupdate.scoring.expressions import column_name, function_name

INTERCEPTS = {"intercept", "(intercept)", "const", "constant", "(constant)", "_cons"}
_WITH_CONSTANTS = {"center", "scale", "poly", "bs", "rcs"}
_UNIT = (
    r"(?:years?|yrs?|y|months?|weeks?|days?|hours?|h|min|minutes?|s|points?|units?|%|bpm|beats|breaths|cells|mm ?hg|kpa"
    r"|lbs?|°[cf]|1\.73 ?m\^?2|m\^?2|mm3|10\^?\d+|[kcdmμunpf]?(?:g|l|m|mol|eq|i?u))"
)
_ONE_UNIT = re.compile(rf"(?:in |per (?:1[ -]?|one )?)?{_UNIT}(?: ?/ ?{_UNIT})*(?: increase| older)?|continuous")
CONTRAST = re.compile(r"[LQC]|\^\d+")  # R's polynomial contrasts of an ordered factor
# How a level follows its column's name. The loose ways also fit a suffix that is no level.
_CERTAIN = (r"\s*\[(?:T\.)?(.+)\]", r"\s*==?\s*['\"]?(.+?)['\"]?")
_LOOSE = (r"\s*:\s*['\"]?(.+?)['\"]?", r" \((.+)\)", r"(?:[_. ]|, ?| - )(.+)", r"(\W.*)")


@dataclass(frozen=True)
class Multiplicand:
    """One multiplicand of a published term."""

    expression: str
    level: str | None = None  # of the column that `expression` names
    index: int | None = None  # in a basis
    flag: bool = False  # the table gives the effect of TRUE in this column
    loose: bool = False  # `level` is a suffix, which only the extract can show to be a level
    versus: str | None = None  # the reference level, as in `sex (male vs female)`

    def as_number(self) -> Self:
        """What it means if its column holds numbers: `age (years)` is age, and `smoker (yes)` is a flag."""
        if self.level is None:
            return self
        flag = key_of(self.level) == "yes"
        return (
            replace(self, level=None, flag=flag)
            if flag or (is_one_unit(self.level) and not CONTRAST.fullmatch(self.level))
            else self
        )

    @property
    def key(self) -> tuple[str, str | int | None]:
        essence = re.sub(r", degree=3\b|, flat_beyond=\[.*?\]", "", self.expression)
        return key_of(essence), self.index if self.level is None else key_of(self.level)


Key = frozenset[tuple[str, str | int | None]]


def is_one_unit(text: str) -> bool:
    """Whether it says only what the column is measured in, as `mmHg` and `per year` do, and `per 10 years` does not."""
    return bool(_ONE_UNIT.fullmatch(key_of(text)))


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
    if key_of(name) in INTERCEPTS and key_of(name) not in map(key_of, formula.columns):
        return ()
    name = label_of(name)
    for sign in list(re.finditer(r":|\*|#| x | by | \N{MULTIPLICATION SIGN} ", name))[:40]:
        head, rest = name[: sign.start()], name[sign.end() :]
        if _balanced(head) and (first := _part(head.strip(), formula)):
            if others := parts_of(rest, formula):
                if others == (first,) and first == Multiplicand(first.expression):  # Stata's c.age#c.age
                    return (Multiplicand(f"{first.expression} ** 2"),)
                return (first, *others) if first not in others else None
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
        spelt = re.sub(r"\b[Ll]n\(", "log(", text[:2000]).replace("\N{SUPERSCRIPT TWO}", "^2")
        return expression_of(TOKEN.findall(spelt))
    return None


def _normal(node: ast.expr) -> str:
    match node:
        case ast.Call(func=ast.Name(id="I" | "C"), args=[inner]):
            return _normal(inner)
    return column_name(node) or re.sub(r"\b(np|numpy)\.|(?<=\d)\.0\b", "", ast.unparse(node))


def _part(text: str, formula: Formula) -> Multiplicand | None:
    columns = {key_of(name): name for name in formula.columns}
    trees = [ast.parse(each, mode="eval").body for factors in formula.products for each in factors]
    # rms names a spline's columns age, age' and age''; `glm` puts the call before those.
    called = re.fullmatch(r"(rcs\(.*\))([\w.]+'*)", text)
    own = called[2] if called and (call := _parsed(called[1])) and _normal(call) in map(_normal, trees) else text
    for tree in trees:
        match tree:
            case ast.Call(ast.Name("rcs"), [x], [ast.keyword("knots", _)]) | ast.Call(ast.Name("rcs"), [x, ast.List()]):
                if key_of(stem := own.rstrip("'")) == key_of(_normal(x)):
                    knots = tree.keywords[0].value if tree.keywords else tree.args[1]
                    return Multiplicand(f"rcs({_normal(x)}, knots={ast.unparse(knots)})", index=len(own) - len(stem))
    if name := columns.get(key_of(text.strip("`"))):
        return Multiplicand(name)
    if stata := re.fullmatch(r"(?:c|o|co|(.+?)(?:bn|b|o|bo|bno)?)\.(.+)|_I(.+)_(\d+)", text):
        level = stata[1] or stata[4]
        if (name := columns.get(key_of(stata[2] or stata[3]))) and (level is None or level.isdigit()):
            return Multiplicand(name, level)
    bare = [name for tree in trees if (name := column_name(tree)) and name not in formula.numbers]
    for name in sorted(bare, key=len, reverse=True):
        if part := _level_of(name, text, declared=name in formula.categories):
            return part
    if (noted := re.fullmatch(r"(.+?)(?: [(\[](.+)[)\]]|, (.+))", text)) and is_one_unit(noted[2] or noted[3]):
        return _part(noted[1], formula)
    return _calculated(text)


def _level_of(name: str, text: str, *, declared: bool) -> Multiplicand | None:
    spelt = rf"(?:Q\(['\"])?`?{re.escape(name)}`?(?:['\"]\))?"
    options = r"(?:,(?:[^()]|\([^()]*\))*)?"
    factor = rf"(?:C|factor|as\.factor)\({spelt}{options}\)"
    start = rf"(?>relevel\((?:{factor}|{spelt}){options}\)|{factor}|{spelt})"
    for pattern in (*_CERTAIN, *_LOOSE, "(.+)"):
        if found := re.fullmatch(start + pattern, text, re.IGNORECASE):
            # A column of TRUE and FALSE is the number 1 or 0, unless the formula says otherwise.
            if key_of(found[1]) == "true" and not declared:
                return Multiplicand(name, flag=True)
            level, *versus = re.split(r" (?:vs\.?|versus) ", label_of(found[1]), maxsplit=1)
            return Multiplicand(name, level, loose=pattern in _LOOSE, versus=versus[0] if versus else None)
    return None


def _calculated(text: str) -> Multiplicand | None:
    if opposite := re.fullmatch(r"(.+)(?:(?<=\))FALSE|\[FALSE\]|\[False\])", text):
        node = _parsed(opposite[1])
        return Multiplicand(_normal(ast.Compare(node, [ast.Eq()], [ast.Constant(0)]))) if node else None
    plain = re.sub(r"(?<=\))(TRUE|\[T\.True\]|\[True\])$|(?<=\d)(TRUE|\[T\.True\])$", "", text)
    match _parsed(re.sub(r"(?<=\))(\d+)$", r"[\1]", plain)):  # R numbers a basis without brackets
        case ast.Subscript(value=basis, slice=ast.Constant(int(position))):
            return Multiplicand(_normal(basis), index=position - 1)
        case ast.Call() | ast.BinOp() | ast.Compare() as tree:
            return Multiplicand(_normal(tree))
    return None
