"""R's algebra of terms: what `+`, `-`, `*`, `/`, `:`, `^` and `%in%` make of a formula's variables."""

import re
from collections.abc import Callable, Iterable

from dynupdate.scoring.encoding import MAX_TERMS

Product = tuple[str, ...]  # the intercept is the empty one

TOKEN = re.compile(
    r"""`[^`]+` | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | %\w*% | \*\* | [<>=!]= | && | \|\|
    | [0-9.]+[eE][-+][0-9]+ | (?:(?:splines|rms|stats|base)::)?[\w.]+ | \S""",
    re.VERBOSE,
)
NAME = re.compile(r"`[^`]+`|(\w+::)?[\w.]+")
_LOOSEST_FIRST = [("+", "-"), ("*", "/"), ("%in%",), (":",)]
_MOST_ON_THE_WAY = 2 * MAX_TERMS  # some may yet be subtracted


def products_of(text: str, variable: Callable[[list[str]], str]) -> list[Product]:
    """Main effects first, without the intercept. `variable` spells the tokens of a column or a call."""
    tokens = TOKEN.findall(text)
    if "~" in tokens:
        raise ValueError("it lists the predictors only: drop the `~` and what stands before it")
    reader = _Reader(tokens, variable)
    products = reader.terms()
    if reader.ahead:
        raise _misplaced(reader.ahead)
    return sorted(filter(None, products), key=len)


class _Reader:
    def __init__(self, tokens: list[str], variable: Callable[[list[str]], str]) -> None:
        self.unread, self.variable = tokens[::-1], variable

    @property
    def ahead(self) -> str:
        return self.unread[-1] if self.unread else ""

    def take(self) -> str:
        if not self.unread:
            raise ValueError("it ends too soon; look for an open bracket or a sign at the end")
        return self.unread.pop()

    def terms(self, level: int = 0) -> list[Product]:
        if level == len(_LOOSEST_FIRST):
            return self.power()
        left = self.terms(level + 1)
        while self.ahead in _LOOSEST_FIRST[level]:
            left = _combined(self.take(), left, self.terms(level + 1))
        return left

    def power(self) -> list[Product]:
        base = result = self.operand()
        if self.ahead in ("^", "**"):
            self.take()
            if len(base) == 1 or not re.fullmatch("[1-9][0-9]{0,8}", order := self.take()):
                raise ValueError("write a power inside I(...), as in I(age**2)")  # R reads age^2 as age, without a word
            for _ in range(min(int(order), len(base)) - 1):
                result, before = _combined(":", result, base), result
                if result == before:
                    break
        return result

    def operand(self) -> list[Product]:
        while (token := self.take()) == "+":
            pass
        if token == "(":
            inner = self.terms()
            if (closing := self.take()) != ")":
                raise _misplaced(closing)
            return inner
        if token == "1":
            return [()]
        if token == "0" or (token, self.ahead) == ("-", "1"):
            raise _no_intercept()
        if token == "{":
            return [(self.variable(["(", *self.until("{", "}")[:-1], ")"]),)]
        if not NAME.fullmatch(token) or re.fullmatch("[0-9.]+", token):
            raise _misplaced(token)
        call = [self.take(), *self.until("(", ")")] if self.ahead == "(" else []
        return [(self.variable([token, *call]),)]

    def until(self, opening: str, closing: str) -> list[str]:
        tokens, depth = [], 1
        while depth:
            tokens.append(token := self.take())
            depth += {opening: 1, closing: -1}.get(token, 0)
        return tokens


def _combined(operator: str, left: list[Product], right: list[Product]) -> list[Product]:
    if operator == "+":
        return _distinct([*left, *right])
    if operator == "-":
        if () in right:
            raise _no_intercept()
        dropped = set(map(frozenset, right))
        return [product for product in left if frozenset(product) not in dropped]
    if () in left or () in right or not left or not right:
        raise ValueError(f"`{operator}` needs predictors on both sides; write arithmetic inside I(...)")
    if operator == ":":
        return _distinct(one + other for one in left for other in right)
    if operator == "*":
        return _distinct([*left, *right, *_combined(":", left, right)])
    if operator == "/":
        return _distinct([*left, *_combined("%in%", right, left)])
    if any(variable.startswith("[") for product in right for variable in product):
        raise _misplaced(operator)
    return _combined(":", [sum(right, ())], left)


def _distinct(products: Iterable[Product]) -> list[Product]:
    """Each product once, as it was first written."""
    found: dict[frozenset[str], Product] = {}
    for product in products:
        if (key := frozenset(product)) not in found:
            found[key] = tuple(dict.fromkeys(product))
        if len(found) > _MOST_ON_THE_WAY:
            raise ValueError(f"it expands past the limit of {MAX_TERMS} terms; drop some interactions")
    return list(found.values())


def _no_intercept() -> ValueError:
    return ValueError("it needs an intercept and its predictors, as in `age + sex`; drop any `- 1` or `0 +`")


def _misplaced(token: str) -> ValueError:
    return ValueError(
        f"`{token[:40]}` cannot stand there. Join predictors with `+`, write arithmetic and conditions inside I(...), "
        "and put a name that has spaces or signs between backticks"
    )
