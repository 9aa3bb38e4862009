"""Gives each field a piece in each part of the region, and joins the pieces on the interfaces."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import JumpMark, parts, replace, symbols_in
from pinnsweep.formulas.parser import Where
from pinnsweep.formulas.scope import Scope, piece_name
from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.closure import widened_outside
from pinnsweep.geometry.locate import NoPoints, PlaceFinder
from pinnsweep.geometry.places import Place
from pinnsweep.problem.likelihoods import output_name
from pinnsweep.problem.model import Model, Rule, Subregion
from pinnsweep.problem.reading.fluxes import Continuity, Interface
from pinnsweep.problem.reading.materials import refuse_missing
from pinnsweep.problem.reading.partition import find_parts
from pinnsweep.problem.reading.relations import with_normals
from pinnsweep.support.errors import InputError, about


def split_fields(model: Model, scope: Scope, finder: PlaceFinder) -> Model:
    """Return the model with no jump left inside the place of any rule."""
    found = find_parts(model.rules, scope, finder)
    return _Splitter(model, found, scope, finder).model() if found else model


class _Splitter:
    """Restricts each rule to each part, and adds the interface conditions."""

    def __init__(
        self, model: Model, found: list[Subregion], scope: Scope, finder: PlaceFinder
    ) -> None:
        self.whole, self.parts, self.scope, self.finder = model, found, scope, finder
        self.jets = model.jets
        self.places = {
            (rule, part.name): place
            for rule in model.rules
            for part in found
            if isinstance(rule.source, Place) and rule.where.beyond is None
            if (place := self._place(rule.where, part))
        }
        self.equations = {part.name: list(self._equations(part)) for part in found}
        axes = {axis for part in found for axis in self.jets.axes(part.test)}
        held = {
            part.name: {k for r in self.equations[part.name] for k in self._fields(r, part)}
            for part in found
        }
        # The parts in which an equation holds for each field. Unknown functions, and fields that
        # only data determine, have no entry.
        self.supports = {
            field: supports
            for field in model.own_fields
            if field not in model.functions.keys() | model.linked.keys()
            if axes & set(model.domain.space) <= set(self.jets.reads[field])
            if (supports := [part for part in found if field in held[part.name]])
        }
        self.pieces = {
            field: {
                part.name: self.jets.add(piece_name(field, part.name), self.jets.reads[field])
                for part in supports
            }
            for field, supports in self.supports.items()
            if len(supports) > 1
        }

    def model(self) -> Model:
        whole, rules = self.whole, []
        for rule in whole.rules:
            with about(rule.subject):
                rules += self._split(rule)
        for sides in combinations(self.parts, 2):
            if place := self._place(Where(), *sides):
                rules += self._interface_rules(sides, place, rules)
        ansatz, exact = dict(whole.ansatz), dict(whole.exact)
        pieces: dict[str, dict[str, Expr]] = {}
        for field, own in self.pieces.items():
            for part in self.supports[field]:
                piece = own[part.name].name
                pieces.setdefault(field, {})[piece] = part.test
                if field in ansatz:
                    output = self.jets.add(output_name(piece), self.jets.reads[field])
                    ansatz[piece] = replace(
                        ansatz[field], {Symbol(output_name(field)): output} | part.values
                    )
                if field in exact:
                    exact[piece] = self._branch(exact[field], part)
        fields = tuple(piece for field in whole.fields for piece in pieces.get(field, [field]))
        return dataclasses.replace(
            whole,
            fields=fields,
            rules=tuple(rules),
            ansatz=ansatz,
            exact=exact,
            parts=tuple(self.parts),
            pieces=pieces,
            widened=widened_outside((part.test for part in self.parts), whole.domain),
        )

    def _place(
        self, where: Where, part: Subregion, beyond: Subregion | None = None
    ) -> Place | None:
        if part.values and replace(where.part, part.values) == 0:
            return None
        if beyond and where.beyond is not None and replace(where.beyond, beyond.values) == 0:
            return None
        return self._found(where._replace(part=part.test, beyond=beyond.test if beyond else None))

    def _found(self, where: Where) -> Place | None:
        try:
            return self.finder.place(where)
        except NoPoints:
            return None

    def _equations(self, part: Subregion) -> Iterator[Rule]:
        for rule in self.whole.rules:
            place = self.places.get((rule, part.name))
            if place and place.has_volume and rule.governs:
                with about(rule.subject):
                    self._restricted(rule.residual, rule, part)
                yield rule

    def _fields(self, rule: Rule, part: Subregion) -> set[str]:
        return self.jets.fields(replace(rule.residual, part.values))

    def _restricted(self, formula: Expr, rule: Rule, part: Subregion) -> Expr:
        own = replace(formula, part.values)
        if part.material:
            refuse_missing(own, rule.text, part.material, self.scope)
        return own

    def _split(self, rule: Rule) -> list[Rule]:
        """Return the rule for each part that it reaches, or each interface. Data need no split."""
        if not isinstance(rule.source, Place):
            return [rule]
        reached: list[tuple[Sequence[Subregion], Place | None]]
        if rule.where.beyond is None:
            reached = [((p,), self.places.get((rule, p.name))) for p in self.parts]
        else:
            reached = [
                (sides, self._place(rule.where, *sides)) for sides in permutations(self.parts, 2)
            ]
        found = {}
        for sides, place in reached:
            if place and (own := self._piece(rule, sides, place)):
                found["-".join(part.name for part in sides)] = own
        if not found:
            fields = sorted(self.jets.fields(rule.residual) & self.supports.keys()) or [
                "its fields"
            ]
            raise InputError(
                f"no equation holds for {' and '.join(fields)} in its place. Move it to a material "
                "in which they are solved for."
            )
        if len(found) == 1:
            return list(found.values())
        return [
            dataclasses.replace(own, name=f"{rule.name}.{label}") for label, own in found.items()
        ]

    def _piece(self, rule: Rule, sides: Sequence[Subregion], place: Place) -> Rule | None:
        """Return the rule on the first side, unless one of its fields is not solved for there."""
        part, *others = sides
        formulas = [self._restricted(each, rule, part) for each in (rule.residual, *rule.margins)]
        renamed = {}
        for name in self.jets.fields(formulas[0]):
            field, material = self.scope.sided.get(name, (name, None))
            choices = [side for side in sides if material in (None, side.material)]
            if material and not choices:
                raise InputError(
                    f"{name} is a value on one side of an interface. Write the place as 'between "
                    f"{material} and ...', or drop the brackets."
                )
            if not (
                choices := [side for side in choices if side in self.supports.get(field, sides)]
            ):
                return None
            renamed[name] = self.pieces.get(field, {}).get(choices[0].name, Symbol(field))
        formulas = [self.jets.substitute(each, renamed) for each in formulas]
        residual, *margins = (with_normals(each, place) for each in formulas)
        if residual == 0 and rule.residual != 0:
            return None
        marks = (replace(mark.args[0], part.values) for mark in rule.jumps)
        jumps = (JumpMark(each, mark.args[1]) for each, mark in zip(marks, rule.jumps, strict=True))
        where = rule.where._replace(part=part.test, beyond=others[0].test if others else None)
        return dataclasses.replace(
            rule,
            residual=residual,
            source=place,
            where=where._replace(test=f.all_of(where.test, f.ONE if others else part.test)),
            jumps=tuple(jumps),
            margins=tuple(margins),
            sides=tuple(side.name for side in sides),
        )

    def _interface_rules(
        self, sides: tuple[Subregion, Subregion], place: Place, rules: Sequence[Rule]
    ) -> list[Rule]:
        """Return the derived conditions of one interface, except those that the user replaced."""
        shared = [field for field, own in self.pieces.items() if all(p.name in own for p in sides)]
        near = [place.beside(place.survey, side) for side in (-1, 1)]
        first, second = (
            [rule for rule in self.equations[part.name] if evaluate(rule.where.test, x).any()]
            for part, x in zip(sides, near, strict=True)
        )
        derived = Interface(sides, place, shared, self.jets).conditions((first, second))
        names = tuple(part.name for part in sides)
        typed = [r for r in rules if r.governs and set(r.sides) == set(names)]
        tests = self._unreplaced(derived, typed, shared, sides)
        entry, found, seen = "-".join(names), [], Counter[str]()
        between = f"between {sides[0].name} and {sides[1].name}"
        for each, test in zip(derived, tests, strict=True):
            narrowed = (
                [rule.where.test for rule in each.equations]
                if len(set(each.equations)) > 1
                else [f.ONE] * 2
            )
            where = Where(
                test=test,
                part=f.all_of(sides[0].test, narrowed[0]),
                beyond=f.all_of(sides[1].test, narrowed[1]),
            )
            if test == 0 or not (own := self._found(where)):
                continue
            if each.obstacle:
                raise InputError(
                    f"{each.equations[0].subject}: its condition {between} cannot be derived, as "
                    f"{each.obstacle}. A condition of your own, with 'between', takes its place."
                )
            a, b = (
                self.jets.substitute(
                    formula, {k: v[part.name] for k, v in self.pieces.items() if part.name in v}
                )
                for formula, part in zip(each.sides, sides, strict=True)
            )
            seen[each.name] += 1
            name = f"{entry}.{each.name}" + f".{seen[each.name]}" * (seen[each.name] > 1)
            text = f"{each.text} {between}"
            found.append(
                Rule(
                    name,
                    "condition",
                    entry,
                    text,
                    with_normals(a - b, own),
                    own,
                    where,
                    sides=names,
                    derived=True,
                )
            )
        return found

    def _unreplaced(
        self,
        derived: Sequence[Continuity],
        typed: Sequence[Rule],
        shared: Sequence[str],
        sides: Sequence[Subregion],
    ) -> list[Expr]:
        """Return, for each derived condition, the test for where the user has not replaced it.

        A user's condition replaces one derived condition: the continuity of a value if it has that
        value from both sides, and otherwise that of a flux. One with a field that exists on only
        one side is that field's boundary condition, and replaces nothing.
        """
        tests, taken = [f.ONE] * len(derived), set[tuple[int, Expr]]()
        for rule in typed:
            fields, symbols = self.jets.fields(rule.residual), set(symbols_in(rule.residual))
            own: Mapping[str, set[Symbol]] = {
                k: {self.pieces[k][part.name] for part in sides} for k in shared
            }
            held = {k for k in shared if fields & set(map(str, own[k]))}
            is_two_sided = any(fields >= set(map(str, own[k])) for k in shared)
            lone = fields - {str(piece) for k in shared for piece in own[k]}
            is_lone = any(name.partition("[")[0] in self.supports for name in lone)
            values = {k for k in shared if own[k] <= symbols}
            ranks = [
                (each.is_value == bool(values), len(common), -i)
                for i, each in enumerate(derived)
                if (i, rule.where.test) not in taken and tests[i] != 0
                if (
                    common := self.jets.fields(each.sides[0])
                    & (values if each.is_value and values else held)
                )
            ]
            if ranks and (is_two_sided or not is_lone):
                taken.add((i := -max(ranks)[2], rule.where.test))
                tests[i] = f.all_of(tests[i], f.negation(rule.where.test))
        return tests

    def _branch(self, formula: Expr, part: Subregion) -> Expr:
        """Return a formula of `exact` with only the branches that it takes in the part."""
        place = self._place(Where(), part)
        assert place is not None
        formula = replace(formula, part.values)
        tests = [node.args[0] for node in parts(formula) if node.func is f.where]
        values = {test: evaluate(test, place.survey) * 1.0 for test in tests}
        return replace(formula, {k: f.number(v[0]) for k, v in values.items() if not np.ptp(v)})
