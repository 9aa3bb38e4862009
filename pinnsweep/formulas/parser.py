"""Formulas to SymPy expressions, by recursive descent. Nothing is ever evaluated as Python.

test    = clause {"or" clause}          sum     = product {("+" | "-") product}
clause  = literal {"and" literal}       product = signed {("*" | "/") signed}
literal = "not" literal                 signed  = ("+" | "-") signed | indexed ["^" signed]
        | sum {("<" | ">" | ...) sum}   indexed = atom {"[" name {"," name} "]"}
atom    = number ["j"] | name | call | "(" test ")" | "[" sum {"," sum} "]"
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from math import isfinite, isnan
from typing import NamedTuple, NoReturn

import numpy as np
from sympy import Add, Expr, Mul, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas import tensors
from pinnsweep.formulas.calculus import bounded, split_jumps, symbols_in
from pinnsweep.formulas.calls import Test, call
from pinnsweep.formulas.complex_numbers import IMAGINARY, from_parts, is_complex, rectangular
from pinnsweep.formulas.scope import Integration, Scope
from pinnsweep.formulas.tensors import Value, each, kind, rank
from pinnsweep.formulas.tokens import FormulaError, Token, tokenize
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
    """A place as typed: `on` a named boundary or `at` fixed coordinates, `if` a test holds.

    It may be kept `in` some materials, or be the interface `between` two.
    """

    on: str | None = None
    at: tuple[tuple[int, float], ...] = ()
    test: Expr = f.ONE
    part: Expr = f.ONE  # holds on the place's inner side
    beyond: Expr | None = None  # holds on the outer side of an interface


class Inequality(NamedTuple):
    """One bound or a chain of them, each as its larger side minus its smaller side."""

    margins: tuple[Expr, ...]


def parse_value(text: str, scope: Scope) -> Value:
    """Return a scalar, a vector or a matrix, which may be complex."""
    parser = _FormulaParser(text, scope)
    return parser.whole(parser.value(parser.sum))


def parse_formula(text: str, scope: Scope) -> Expr:
    """Return a real scalar."""
    parser = _FormulaParser(text, scope)
    return parser.whole(parser.real(parser.sum))


def parse_test(text: str, scope: Scope) -> Expr:
    parser = _FormulaParser(text, scope)
    return parser.whole(parser.truth(parser.test))


def parse_placed(text: str, scope: Scope) -> tuple[Value, Where]:
    """Return a value, and then its place."""
    parser = _FormulaParser(text, scope)
    formula, where = parser.value(parser.sum), parser.place()
    return parser.whole(formula), where


def parse_relation(text: str, scope: Scope) -> tuple[Value | Inequality, Where]:
    """Return the left side minus the right side, or an inequality, and then the place."""
    parser = _FormulaParser(text, scope)
    start, left = parser.next, parser.value(parser.sum)
    margins = []
    while sign := parser.take("<", "<=", ">", ">="):
        left, right = parser.as_real(left, start), parser.real(parser.sum)
        margins.append(left - right if ">" in sign.text else right - left)
        left = right
    if margins:
        if parser.next.text in ("and", "or"):
            parser.fail("an entry holds one inequality. Write a range as 0 <= u <= 1.")
        where = parser.place()
        return Inequality(tuple(map(parser.whole, margins))), where
    if not (sign := parser.take("=")):
        if parser.next.text in ("", "on", "at", "if", "in", "between"):
            parser.fail("there is no '='. Write both sides, as in u_xx + u = 0.")
        parser.unexpected()
    right = parser.value(parser.sum)
    with parser.blaming(sign):
        tensors.alike(left, right, "equates")
    residual = each(lambda a, b: a - b, left, right)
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

    def whole(self, result: Value) -> Value:
        if self.next.kind != "end":
            self.unexpected()
        return each(bounded, tensors.real_if_possible(result))

    def value(self, rule: Callable[[], Value | Test]) -> Value:
        start = self.next
        return self.as_value(rule(), start)

    def as_value(self, result: Value | Test, start: Token) -> Value:
        if isinstance(result, Test):
            self.fail("an inequality is not a number. Write where(x < 1, 1, 0).", start)
        return result

    def real(self, rule: Callable[[], Value | Test]) -> Expr:
        start = self.next
        return self.as_real(rule(), start)

    def as_real(self, result: Value | Test, start: Token) -> Expr:
        scalar = tensors.real_if_possible(self.as_scalar(result, start))
        if is_complex(scalar):
            self.fail("this is complex, and must be real. Take re(), im() or abs() of it.", start)
        return scalar

    def as_scalar(self, result: Value | Test, start: Token) -> Expr:
        if rank(value := self.as_value(result, start)):
            example = ", ".join(self.scope.system.names[:1] * rank(value))
            self.fail(
                f"this is {kind(value)}, and must be a scalar. Take a component with [{example}], "
                "or its norm().",
                start,
            )
        return value

    def truth(self, rule: Callable[[], Value | Test]) -> Expr:
        start = self.next
        return self.as_truth(rule(), start)

    def as_truth(self, result: Value | Test, start: Token) -> Expr:
        if not isinstance(result, Test):
            if self.next.text not in ("", "and", "or", ")"):
                self.unexpected()
            self.fail("this is not an inequality. Write one, such as x < 0.5.", start)
        return result.holds

    def place(self) -> Where:
        on, at, beyond = None, dict[int, float](), None
        part = self.within()
        if part == 1 and self.take_word("between"):
            first, part = self.next, self.material()
            if not self.take("and") or self.next.text == first.text:
                self.fail("'between' takes two materials, as in 'between core and shell'.")
            beyond = self.material()
        elif self.take("on"):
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
                start, position = self.next, self.real(self.sum)
                if not position.is_Number:
                    self.fail(
                        "a place must be constant. Cut other shapes under `region`, and a moving "
                        "boundary too, as in 'front: x <= 1 + t'.",
                        start,
                    )
                at[axis] = float(position)
            if self.next.text == "or":
                self.fail("'at' names one place. Write a condition for each, or use 'on boundary'.")
        part = self.within() if part == 1 else part
        test = split_jumps(self.truth(self.test))[0] if self.take("if") else f.ONE
        return Where(on, tuple(sorted(at.items())), test, part, beyond)

    def within(self) -> Expr:
        """Return the test of the materials after `in`, which is 1 if there is no such word."""
        if not (self.scope.materials and self.take_word("in")):
            return f.ONE
        test = self.material()
        while self.take(",", "and", "or"):
            test = f.any_of(test, self.material())
        return test

    def material(self) -> Expr:
        token = self.name("a material is missing. Name one of those under `materials`.")
        with self.blaming(token):
            return self.scope.material(token.text).test

    def take_word(self, word: str) -> bool:
        """Take a keyword that may also be a declared name. After a formula it is the keyword."""
        self.position += (found := self.next.text == word)
        return found

    def name(self, complaint: str) -> Token:
        if self.next.kind != "name":
            self.fail(complaint)
        self.position += 1
        return self.tokens[self.position - 1]

    def test(self) -> Value | Test:
        return self.joined("or", f.any_of, lambda: self.joined("and", f.all_of, self.literal))

    def joined(
        self, word: str, join: Callable[[Expr, Expr], Expr], rule: Callable[[], Value | Test]
    ) -> Value | Test:
        start, result = self.next, rule()
        while self.next.text == word:
            holds = self.as_truth(result, start)
            self.take(word)
            result = Test(bounded(join(holds, self.truth(rule))))
        return result

    def literal(self) -> Value | Test:
        if self.take("not"):
            with self.nested():
                return Test(f.negation(self.truth(self.literal)))
        start, left = self.next, self.sum()
        holds = None
        while sign := self.take(*_COMPARISONS):
            right = self.real(self.sum)
            compared = _COMPARISONS[sign.text](self.as_real(left, start), right)
            holds, left = compared if holds is None else bounded(f.all_of(holds, compared)), right
        return left if holds is None else Test(holds)

    def sum(self) -> Value | Test:
        start, first = self.next, self.product()
        terms: list[Value] = []
        while sign := self.take("+", "-"):
            terms = terms or [self.as_value(first, start)]
            term = self.value(self.product)
            with self.blaming(sign):
                for other in terms if rank(term) or any(map(rank, terms)) else ():
                    tensors.alike(other, term, "adds")
            terms.append(term if sign.text == "+" else -term)
        return self.finite(each(Add, *terms), start) if terms else first

    def product(self) -> Value | Test:
        start, result = self.next, self.signed()
        while sign := self.take("*", "/"):
            left, after, right = self.as_value(result, start), self.next, self.value(self.signed)
            if sign.text == "*":
                with self.blaming(sign):
                    result = self.finite(tensors.product(left, right), sign)
            elif self.as_scalar(right, after).is_Number and not right:
                self.fail("this divides by zero. Check the constants.", sign)
            else:
                result = self.finite(each(lambda a, b: a / b, left, right), sign)
        return result

    def signed(self) -> Value | Test:
        with self.nested():
            if sign := self.take("+", "-"):
                operand = self.value(self.signed)
                return operand if sign.text == "+" else -operand
            start, base = self.next, self.indexed()
            if sign := self.take("^"):
                base, after = self.as_scalar(base, start), self.next
                return self.finite(f.power(base, self.as_scalar(self.signed(), after)), sign)
            return base

    def indexed(self) -> Value | Test:
        start, result = self.next, self.atom()
        while opening := self.take("["):
            value, index = self.as_value(result, start), list[int]()
            if (side := self.next).text in self.scope.materials:
                self.position += 1
                self.close(opening)
                with self.blaming(side):
                    result = each(partial(self.scope.on_side, material=side.text), value)
                continue
            while not index or self.take(","):
                names = ", ".join(self.scope.system.names)
                if not rank(value) and self.scope.materials:
                    with self.blaming(self.next):
                        self.scope.material(self.next.text)
                if not rank(value):
                    self.fail("a scalar has no components. For a product, write *(...).", opening)
                token = self.name(f"a component is named by its direction. Choose from: {names}.")
                with self.blaming(token):
                    index.append(self.scope.system.index(token.text))
            self.close(opening)
            if len(index) > rank(value):
                self.fail(f"these are too many indices for {kind(value)}. Drop one.", opening)
            result = value[tuple(index)]
        return result

    def atom(self) -> Value | Test:
        token = self.next
        if self.take("("):
            result = self.test()
            if self.scope.locate and (where := self.place()) != Where():
                locate = self.scope.locate
                result = tensors.each_real(lambda a: locate(a, where), self.as_value(result, token))
            self.close(token)
            return result
        if self.take("["):
            rows = [self.value(self.sum)]
            while self.take(","):
                rows.append(self.value(self.sum))
            self.close(token)
            with self.blaming(token):
                return self.scope.system.stack(rows)
        if token.kind not in ("number", "name"):
            found = f"before '{token.text}'" if token.text else "at the end"
            self.fail(f"a value is missing {found}. Add a number or a name.")
        self.position += 1
        if token.kind == "number":
            number = self.finite(f.number(float(token.text)), token)
            return number * IMAGINARY if self.take_imaginary(token) else number
        with self.blaming(token):
            if self.next.text == "(":
                with self.integrating(token) if token.text == "integral" else nullcontext():
                    return self.finite(call(token.text, self.arguments, self.scope), token)
            return self.scope.lookup(token.text)

    def take_imaginary(self, number: Token) -> bool:
        """Take the j of 2j. Where j is declared, 2j may be a slip for 2*j, and only 1j counts."""
        joined = self.next.text == "j" and self.next.column == number.column + len(number.text)
        if taken := joined and (number.text == "1" or "j" not in self.scope.kinds):
            self.position += 1
        return taken

    @contextmanager
    def integrating(self, start: Token) -> Iterator[None]:
        """Look ahead for the integral's variable, since the integrand uses it first."""
        depth, commas = 0, []
        for position in range(self.position, len(self.tokens)):
            end = self.tokens[position]
            depth += (end.text in ("(", "[")) - (end.text in (")", "]"))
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

    def arguments(self) -> list[Value | Test]:
        opening = self.next
        self.take("(")
        found = [] if self.next.text == ")" else [self.test()]
        while self.take(","):
            found.append(self.test())
        self.close(opening)
        return found

    def close(self, opening: Token) -> None:
        if not self.take(closing := ")" if opening.text == "(" else "]"):
            if self.next.text in ("", "on", "at", "if", ")", "]"):
                self.fail(f"this bracket is never closed. Add '{closing}'.", opening)
            self.unexpected()

    def finite(self, result: Value, token: Token) -> Value:
        """Round the formula's factor to double precision, so no number grows without bound."""
        if isinstance(result, np.ndarray):
            return each(partial(self.finite, token=token), result)
        if symbols_in(result) == (IMAGINARY,):
            return from_parts(*(self.finite(part, token) for part in rectangular(result)))
        factor, rest = result.as_coeff_Mul()
        if not isfinite(factor) or not (rest.args or rest.is_Symbol or rest.is_Number):
            root = " Write the imaginary unit as 1j." * (token.text in ("sqrt", "^"))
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
        """Point any error that is raised inside to this token."""
        try:
            yield
        except FormulaError:
            raise
        except InputError as error:
            self.fail(str(error), token)

    def unexpected(self) -> NoReturn:
        before, token = self.tokens[self.position - 1], self.next
        if before.kind == "number" and token.text in {"i", "j"} - self.scope.kinds.keys():
            self.fail(f"write an imaginary number as {before.text}j.", before)
        if token.text in ("for", "when", "where", "in"):
            if token.text == "in" and self.scope.materials:
                self.fail("'in' stands once, before any 'if'. Move it.")
            self.fail(f"a place starts with 'on', 'at' or 'if', not '{token.text}'. Replace it.")
        if before.kind == "number" and token.kind == "name" and self.is_unit(before, token):
            self.fail(f"numbers take no unit. Drop '{token.text}', or declare it and add a '*'.")
        if token.kind != "sign" or token.text == "(":
            self.fail(f"an operator is missing. Write {before.text}*{token.text}.")
        advice = {
            ",": "Write decimals with a point, a place after 'at', and one equation an entry.",
            "==": "Write an equation with a single '='.",
            "=": "Only an equation or a condition has one, and just one.",
            **dict.fromkeys(")]", "No bracket is open: remove it."),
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
