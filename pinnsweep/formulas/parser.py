"""Formulas to SymPy expressions, by recursive descent. Nothing is ever evaluated as Python.

test    = clause {"or" clause}          sum     = product {("+" | "-") product}
clause  = literal {"and" literal}       product = signed {("*" | "/") signed}
literal = "not" literal                 signed  = ("+" | "-") signed | atom ["^" signed]
        | sum {("<" | ">" | ...) sum}   atom    = number | name | call | "(" test ")"
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from math import isfinite, isnan
from typing import NamedTuple, NoReturn

from sympy import Add, Expr, Mul, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import bounded, split_jumps
from pinnsweep.formulas.calls import Test, call
from pinnsweep.formulas.scope import Integration, Scope
from pinnsweep.formulas.tokens import FormulaError, Token, tokenize
from pinnsweep.formulas.unsupported import NO_COMPLEX
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError

_COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "<": f.lt,
    "<=": f.le,
    ">": lambda a, b: f.lt(b, a),
    ">=": lambda a, b: f.le(b, a),
    **dict.fromkeys(("=", "=="), lambda a, b: f.all_of(f.le(a, b), f.le(b, a))),
}


class Where(NamedTuple):
    """A place as typed: `on` a named boundary or `at` fixed coordinates, `if` a test holds."""

    on: str | None = None
    at: tuple[tuple[int, float], ...] = ()
    test: Expr = f.ONE


class Inequality(NamedTuple):
    """One bound or a chain of them, each as its larger side minus its smaller side."""

    margins: tuple[Expr, ...]


def parse_formula(text: str, scope: Scope) -> Expr:
    parser = _FormulaParser(text, scope)
    return parser.whole(parser.value(parser.sum))


def parse_test(text: str, scope: Scope) -> Expr:
    parser = _FormulaParser(text, scope)
    return parser.whole(parser.truth(parser.test))


def parse_placed(text: str, scope: Scope) -> tuple[Expr, Where]:
    """Return a formula, and then its place."""
    parser = _FormulaParser(text, scope)
    formula, where = parser.value(parser.sum), parser.place()
    return parser.whole(formula), where


def parse_relation(text: str, scope: Scope) -> tuple[Expr | Inequality, Where]:
    """Return the left side minus the right side, or an inequality, and then the place."""
    parser = _FormulaParser(text, scope)
    left = parser.value(parser.sum)
    margins = []
    while sign := parser.take("<", "<=", ">", ">="):
        right = parser.value(parser.sum)
        margins.append(left - right if ">" in sign.text else right - left)
        left = right
    if margins:
        if parser.next.text in ("and", "or"):
            parser.fail("an entry holds one inequality. Write a range as 0 <= u <= 1.")
        where = parser.place()
        return Inequality(tuple(map(parser.whole, margins))), where
    if not parser.take("="):
        if parser.next.text in ("", "on", "at", "if"):
            parser.fail("there is no '='. Write both sides, as in u_xx + u = 0.")
        parser.unexpected()
    residual = left - parser.value(parser.sum)
    where = parser.place()
    return parser.whole(residual), where


class _FormulaParser:
    def __init__(self, text: str, scope: Scope) -> None:
        self.text, self.scope = text, scope
        self.tokens = tokenize(text)
        self.position = self.depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def take(self, *signs: str) -> Token | None:
        token = self.next
        if token.kind != "sign" or token.text not in signs:
            return None
        self.position += 1
        return token

    def whole(self, result: Expr) -> Expr:
        if self.next.kind != "end":
            self.unexpected()
        return bounded(result)

    def value(self, rule: Callable[[], Expr | Test]) -> Expr:
        start = self.next
        return self.as_value(rule(), start)

    def as_value(self, result: Expr | Test, start: Token) -> Expr:
        if isinstance(result, Test):
            self.fail("an inequality is not a number. Write where(x < 1, 1, 0).", start)
        return result

    def truth(self, rule: Callable[[], Expr | Test]) -> Expr:
        start = self.next
        return self.as_truth(rule(), start)

    def as_truth(self, result: Expr | Test, start: Token) -> Expr:
        if not isinstance(result, Test):
            if self.next.text not in ("", "and", "or", ")"):
                self.unexpected()
            self.fail("this is not an inequality. Write one, such as x < 0.5.", start)
        return result.holds

    def place(self) -> Where:
        on, at = None, dict[int, float]()
        if self.take("on"):
            on = self.name("'on' needs a boundary, as in 'on boundary'.").text
            if self.next.text == "=":
                self.fail(f"a face is named with 'at'. Write 'at {on} = ...'.")
        elif self.take("at"):
            while not at or self.take(",", "and"):
                token = self.name("'at' needs a coordinate, as in 'at x = 0'.")
                with self.blaming(token):
                    axis = self.scope.axis(token.text)
                if axis in at:
                    self.fail(f"{token.text} is fixed twice. Write a condition for each.", token)
                if not self.take("="):
                    self.fail("'at' fixes a coordinate, as in 'at x = 0'. Narrow it with 'if'.")
                start, position = self.next, self.value(self.sum)
                if not position.is_Number:
                    self.fail(
                        "a place must be constant. Cut other shapes under `region`, and a moving "
                        "boundary too, as in 'front: x <= 1 + t'.",
                        start,
                    )
                at[axis] = float(position)
            if self.next.text == "or":
                self.fail("'at' names one place. Write a condition for each, or use 'on boundary'.")
        test = split_jumps(self.truth(self.test))[0] if self.take("if") else f.ONE
        return Where(on, tuple(sorted(at.items())), test)

    def name(self, complaint: str) -> Token:
        if self.next.kind != "name":
            self.fail(complaint)
        self.position += 1
        return self.tokens[self.position - 1]

    def test(self) -> Expr | Test:
        return self.joined("or", f.any_of, lambda: self.joined("and", f.all_of, self.literal))

    def joined(
        self, word: str, join: Callable[[Expr, Expr], Expr], rule: Callable[[], Expr | Test]
    ) -> Expr | Test:
        start, result = self.next, rule()
        while self.next.text == word:
            holds = self.as_truth(result, start)
            self.take(word)
            result = Test(bounded(join(holds, self.truth(rule))))
        return result

    def literal(self) -> Expr | Test:
        if self.take("not"):
            with self.nested():
                return Test(f.negation(self.truth(self.literal)))
        start, left = self.next, self.sum()
        holds = None
        while sign := self.take(*_COMPARISONS):
            right = self.value(self.sum)
            compared = _COMPARISONS[sign.text](self.as_value(left, start), right)
            holds, left = compared if holds is None else bounded(f.all_of(holds, compared)), right
        return left if holds is None else Test(holds)

    def sum(self) -> Expr | Test:
        start, first = self.next, self.product()
        terms = []
        while sign := self.take("+", "-"):
            term = self.value(self.product)
            terms.append(term if sign.text == "+" else -term)
        return self.finite(Add(self.as_value(first, start), *terms), start) if terms else first

    def product(self) -> Expr | Test:
        start, result = self.next, self.signed()
        while sign := self.take("*", "/"):
            left, right = self.as_value(result, start), self.value(self.signed)
            if sign.text == "/" and right.is_Number and not right:
                self.fail("this divides by zero. Check the constants.", sign)
            result = self.finite(left * right if sign.text == "*" else left / right, sign)
        return result

    def signed(self) -> Expr | Test:
        with self.nested():
            if sign := self.take("+", "-"):
                operand = self.value(self.signed)
                return operand if sign.text == "+" else -operand
            start, base = self.next, self.atom()
            if sign := self.take("^"):
                raised = f.power(self.as_value(base, start), self.value(self.signed))
                return self.finite(raised, sign)
            return base

    def atom(self) -> Expr | Test:
        token = self.next
        if self.take("("):
            result = self.test()
            if self.scope.locate and (where := self.place()) != Where():
                result = self.scope.locate(self.as_value(result, token), where)
            self.close(token)
            return result
        if token.kind not in ("number", "name"):
            found = f"before '{token.text}'" if token.text else "at the end"
            self.fail(f"a value is missing {found}. Add a number or a name.")
        self.position += 1
        if token.kind == "number":
            return self.finite(f.number(float(token.text)), token)
        with self.blaming(token):
            if self.next.text == "(":
                with self.integrating(token) if token.text == "integral" else nullcontext():
                    return self.finite(call(token.text, self.arguments, self.scope), token)
            return self.scope.lookup(token.text)

    @contextmanager
    def integrating(self, start: Token) -> Iterator[None]:
        """Look ahead for the integral's variable, since the integrand uses it first."""
        depth, commas = 0, []
        for position in range(self.position, len(self.tokens)):
            end = self.tokens[position]
            depth += (end.text == "(") - (end.text == ")")
            commas += [position] * (end.text == "," and depth == 1)
            if not depth:
                break
        named = self.tokens[commas[0] + 1] if commas else start
        is_new = named.text not in (*self.scope.kinds, *self.scope.values)
        alone = commas and named.kind == "name" and self.tokens[commas[0] + 2].text in (",", ")")
        text = " ".join(self.text[start.column : end.column + 1].split())
        variable = Symbol(named.text) if alone and is_new else None
        self.scope.integrations.append(Integration(text, variable))
        try:
            yield
        finally:
            self.scope.integrations.pop()

    def arguments(self) -> list[Expr | Test]:
        opening = self.next
        self.take("(")
        found = [self.test()]
        while self.take(","):
            found.append(self.test())
        self.close(opening)
        return found

    def close(self, opening: Token) -> None:
        if not self.take(")"):
            if self.next.text in ("", "on", "at", "if"):
                self.fail("this bracket is never closed. Add ')'.", opening)
            self.unexpected()

    def finite(self, result: Expr, token: Token) -> Expr:
        """Round the formula's factor to double precision, so no number grows without bound."""
        factor, rest = result.as_coeff_Mul()
        if not isfinite(factor) or not (rest.args or rest.is_Symbol or rest.is_Number):
            root = f" If it is imaginary: {NO_COMPLEX}" * (token.text in ("sqrt", "^"))
            advice = f"Check its size and signs.{root * isnan(factor)}"
            self.fail(f"this is not a finite real number. {advice}", token)
        with self.blaming(token):
            return bounded(Mul(f.number(factor), rest))

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > limits.NESTING:
            self.fail(f"it nests more than {limits.NESTING} deep. Name its parts under `define`.")
        yield
        self.depth -= 1

    @contextmanager
    def blaming(self, token: Token) -> Iterator[None]:
        try:
            yield
        except FormulaError:
            raise
        except InputError as error:
            self.fail(str(error), token)

    def unexpected(self) -> NoReturn:
        before, token = self.tokens[self.position - 1], self.next
        if (
            before.kind == "number"
            and token.text in ("i", "j")
            and token.text not in self.scope.kinds
        ):
            self.fail(NO_COMPLEX, before)
        if token.text in ("for", "when", "where", "in"):
            self.fail(f"a place starts with 'on', 'at' or 'if', not '{token.text}'. Replace it.")
        if before.kind == "number" and token.kind == "name" and self.is_unit(before, token):
            self.fail(f"numbers take no unit. Drop '{token.text}', or declare it and add a '*'.")
        if token.kind != "sign" or token.text == "(":
            self.fail(f"an operator is missing. Write {before.text}*{token.text}.")
        advice = {
            ",": "Write decimals with a point, a place after 'at', and one equation an entry.",
            "==": "Write an equation with a single '='.",
            "=": "Only an equation or a condition has one, and just one.",
            ")": "No bracket is open: remove it.",
            **dict.fromkeys(("on", "at"), "Only equations and conditions have a place, and one."),
            **dict.fromkeys(
                ("<", ">", "<=", ">="), "Inequalities go after 'if', in where(), or alone."
            ),
        }
        self.fail(f"'{token.text}' is out of place. {advice.get(token.text, 'Remove it.')}")

    def is_unit(self, number: Token, name: Token) -> bool:
        """Return whether a unit follows, as in `5 m/s`: a space, then an unknown name."""
        spaced = name.column > number.column + len(number.text)
        if not spaced or self.tokens[self.position + 1].text == "(":
            return False
        known = {*self.scope.kinds, *self.scope.values}
        return known.isdisjoint((name.text, name.text.rpartition("_")[0]))

    def fail(self, message: str, token: Token | None = None) -> NoReturn:
        raise FormulaError(self.text, (token or self.next).column, message) from None
