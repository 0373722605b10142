"""Rewrites an expression from R's notation into the one that models store, which is a subset of Python's."""

import ast
from contextlib import suppress
from functools import reduce

from dynupdate.config.formula_terms import NAME
from dynupdate.scoring.expressions import column_name, function_name

# Python's words bind as R's signs do; its own `&` and `|` would bind before a comparison.
_TOKENS = {"&": "and", "|": "or", "!": "not", "^": "**", "%in%": "in", "TRUE": "True", "FALSE": "False"}
_WORDS = {"and", "or", "not", "in", "True", "False"}
_RENAMED = {
    "Boundary.knots": "bounds",
    "as.factor": "factor",
    "as.integer": "as_number",
    "as.numeric": "as_number",
    "is.na": "is_na",
}
_REMEDIES = {
    "is_na": "a row with a gap is not scored unless its column has a `fill`, so `is.na` could never be true. Set "
    '`fill = "learn"` in the column\'s [data.columns] table, which adds an indicator where gaps are informative',
    "min": "`min` would depend on the other patients; write pmin(x, 5)",
    "max": "`max` would depend on the other patients; write pmax(x, 0)",
    "cut": "write the bands of `cut` as conditions, like I(age > 50 & age <= 70) + I(age > 70)",
    "as_number": "`as.numeric` and `as.integer` take a condition only; turn labels into numbers with `map`",
    "factor": 'write a category as factor(column) or relevel(factor(column), ref="label")',
    "relevel": 'write a reference level as relevel(factor(column), ref="label")',
}


def reference_to(column: str) -> str:
    """The expression for a column."""
    tree = ast.parse(f"Q({column!r})", mode="eval").body
    try:
        plain = ast.parse(column, mode="eval").body
    except (SyntaxError, ValueError):
        plain = tree
    return ast.unparse(plain if column_name(plain) == column else tree)


def expression_of(tokens: list[str]) -> ast.expr:
    if doubled := {"&&", "||"} & set(tokens):
        raise ValueError(f"`{min(doubled)}` compares single values in R; write `{min(doubled)[0]}`")
    source = " ".join(map(_translated, tokens, [*tokens[1:], ""]))
    try:
        tree: ast.expr = _FromR().visit(ast.parse(source, mode="eval").body)
    except SyntaxError:
        raise ValueError(f"`{''.join(tokens)[:80]}` is not a valid expression") from None
    return tree


def _translated(token: str, following: str) -> str:
    if token in _TOKENS or token in _WORDS or not NAME.fullmatch(token):
        return _TOKENS.get(token, token)
    if token.startswith("`"):
        return reference_to(token[1:-1])
    if following in ("(", "="):
        return _RENAMED.get(token, token.rpartition("::")[2])
    with suppress(SyntaxError):
        node = ast.parse(token.removesuffix("L") if token[0].isdigit() else token, mode="eval").body
        if column_name(node) or isinstance(node, ast.Constant):
            return ast.unparse(node)
    return token if token[0].isdigit() else reference_to(token)  # a name such as `class` or `x.1`


def is_condition(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("I"), [inner]):
            return is_condition(inner)
        case ast.Compare() | ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
            return True
    return False


def _joined(operator: ast.operator, conditions: list[ast.expr]) -> ast.expr:
    return reduce(lambda left, right: ast.BinOp(left, operator, right), conditions)


def _call(name: str, *arguments: ast.expr, **options: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(arguments), [ast.keyword(*option) for option in options.items()])


class _FromR(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        return _joined(ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr(), node.values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return ast.Compare(node.operand, [ast.Eq()], [ast.Constant(0)]) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare(ast.Name() | ast.Attribute() | ast.Call() as x, [ast.In()], [ast.List([_, *_] as items)]):
                return _joined(ast.BitOr(), [ast.Compare(x, [ast.Eq()], [item]) for item in items])
            case ast.Compare(ops=operators) if any(isinstance(each, ast.In | ast.NotIn) for each in operators):
                raise ValueError('`%in%` takes a column and its values, in brackets: (stage %in% c("III", "IV"))')
            case ast.Compare(ops=[_, _, *_]):
                raise ValueError("join comparisons with `&`, as in I(age > 50 & age <= 70)")
            case ast.Compare(ast.Constant(str()) as label, [ast.Eq() | ast.NotEq()] as equal, [column]):
                return ast.Compare(column, equal, [label])
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name, options = function_name(node), {str(keyword.arg): keyword.value for keyword in node.keywords}
        if len(options) < len(node.keywords):
            raise ValueError(f"`{name}` is given an argument twice")
        switches = {
            key: value.value
            for key, value in options.items()
            if isinstance(value, ast.Constant) and isinstance(value.value, bool)
        }
        match name, [*node.args, *options.values()], list(options):
            case "c", items, []:
                return ast.List(items)
            case "ifelse", [_, _, _] as arguments, [] | ["no"] | ["yes", "no"] | ["test", "yes", "no"]:
                return _call("where", *arguments)
            case "pmin" | "pmax", [_, _, *_] as arguments, []:
                return reduce(lambda x, y: _call("minimum" if name == "pmin" else "maximum", x, y), arguments)
            case "log", [x, base], [] | ["base"]:
                return _call("I", ast.BinOp(_call("log", x), ast.Div(), _call("log", base)))
            case "as_number", [condition], [] if is_condition(condition):
                return _call("I", ast.BinOp(ast.Constant(1), ast.Mult(), condition))
            case "factor", [x], []:
                return _call("C", x)
            case "relevel", [x, ast.Constant(str()) as label], [] | ["ref"]:  # a number would be a level's position
                match x:
                    case ast.Call(ast.Name("C"), [column], []):
                        x = column
                return _call("C", x, reference=label)
            case "poly", [x, degree, _], ["raw"] | ["degree", "raw"] if "raw" in switches:
                raw = {"center": ast.Constant(0), "scale": ast.Constant(1)} if switches["raw"] else {}
                return _call("poly", x, degree, **raw)
            case "scale", [x, *rest], _ if switches and len(rest) == len(switches) and switches.get("center", True):
                return _call("scale" if switches.get("scale", True) else "center", x)
            case "bs" | "ns" | "cr", _, _ if isinstance(knot := options.get("knots"), ast.Constant):
                return _call(name, *node.args, **options | {"knots": ast.List([knot])})
            case "bs" | "ns" | "cr" | "rcs" | "poly" | "scale" | "center", arguments, _ if any(
                isinstance(each, ast.Constant) and isinstance(each.value, bool) for each in arguments
            ):
                raise ValueError(f"`{name}` takes numbers there, not TRUE or FALSE")
            case _ if name in _REMEDIES:
                raise ValueError(_REMEDIES[name])
        return node
