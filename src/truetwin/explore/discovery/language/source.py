"""Write laws as a model's Python file, and in words. That text is all that is ever simulated."""

import ast
import builtins
import json
import keyword
import math
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from truetwin.explore.discovery.language.expressions import Expression, first_unit
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.language.units import Unit
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.models import ResidualModel

_WIDTH, _LONG = 100, 64  # of a line; and of an expression that gets lines of its own
_RESERVED = {
    "self",
    "math",
    "np",
    "other",
    "own",
    "amount",
    "value",
    "key",
    *dir(builtins),
    *keyword.kwlist,
}
_SUFFIXES = {"m": "_m", "s": "_s", "N": "_n", "kg": "_kg", "rad": "_rad", "N m": "_nm"}
_HEAD = '"""Laws found by experiment. Edit them as you like: a fit finds the unknowns again."""'
_IMPORTS = {r"\bmath\.": "import math", r"\bnp\.|\b[XYZ]\b": "import numpy as np"}


class Source:
    """A theory as text, and the names that its numbers have there."""

    def __init__(self, theory: Theory) -> None:
        self.theory, taken = theory, set(dir(Simulator))
        self._writers = [_Writer(law, taken) for law in theory]

    def values(self, theory: Theory | None = None) -> dict[str, float]:
        """Return every number by name: this theory's, or those of another of the same form."""
        pairs = zip(self._writers, theory or self.theory, strict=True)
        return {k: v for own, law in pairs for k, v in zip(own.names, law.numbers, strict=True)}

    def having(self, values: Mapping[str, float]) -> Theory:
        """Return the theory with some numbers changed, by name."""
        known = self.values() | dict(values)
        return tuple(own.law.having([known[name] for name in own.names]) for own in self._writers)

    def sentences(self) -> list[str]:
        """Say each law in words."""
        return [own.sentence for own in self._writers]

    def names(self) -> list[list[str]]:
        """Return the names of each law's numbers."""
        return [own.names for own in self._writers]

    def model(self, all_unknown: bool = False) -> ResidualModel:
        """Run the text. With `all_unknown`, a simulator takes even the known numbers as values."""
        members: dict[str, Any] = {"__name__": "truetwin_discovered"}
        exec(compile(text := self._text(all_unknown), "<discovered>", "exec"), members)
        return ResidualModel(members["Discovered"], text)

    def _text(self, all_unknown: bool) -> str:
        blocks = [lines for own in self._writers if (lines := [*own.declarations(all_unknown)])]
        for hook, once in (("setup", True), ("mechanisms", False)):
            if stems := [own.stem for own in self._writers if own.law.is_plain == once]:
                blocks.append([f"def {hook}(self):", *(f"    self.{own}()" for own in stems)])
        blocks += [own.method() for own in self._writers]
        body = "\n\n".join("\n".join(own) for own in blocks) or '"""Rigid bodies only."""'
        imports = [line for use, line in _IMPORTS.items() if re.search(use, body)]
        names = "Simulator, unknown" if "unknown(" in body else "Simulator"
        axes = ["X, Y, Z = np.eye(3)"] * bool(re.search(r"\b[XYZ]\b", body))
        head = "\n\n".join([_HEAD, *imports, f"from truetwin.explore import {names}", *axes])
        return f"{head}\n\n\nclass Discovered(Simulator):\n{textwrap.indent(body, '    ')}\n"


class _Writer:
    """Names from a scene reach the code only as quoted strings, or stripped to identifiers."""

    def __init__(self, law: Law, taken: set[str]) -> None:
        self.law, self._lines, self._locals = law, list[str](), dict[Expression, str]()
        subject, other = (_variable(own) for own in (law.subject, law.other))
        self._who = {"subject": subject, "other": "other" if other == subject else other}
        self.stem = _fresh(_identifier(f"{law.feature or law.subject}_{law.effect.name}"), taken)
        unit = law.effect.unit
        for factor in law.factors:
            unit *= factor.unit**-1
        trait = law.per.text if law.per else ""
        words = [f"{trait}_{own:g}" if trait else str(own) for own in law.cases]
        words = words or [""] * len(law.amounts)
        self._units = [_printed(unit)] * len(words)
        for node in law.constants:
            constant = node.form.constant
            assert constant
            words.append(constant.name)
            self._units.append(_printed(constant.unit or first_unit(node)))
        self.names = [
            _fresh(
                _identifier(f"{self.stem}_{word}{_SUFFIXES.get(unit, '_size' * (not word))}"), taken
            )
            for word, unit in zip(words, self._units, strict=True)
        ]
        self.sentence = self._sentence()

    def declarations(self, all_unknown: bool) -> Iterator[str]:
        law = self.law
        nodes = [*[None] * len(law.amounts), *law.constants]
        for name, value, unit, node in zip(
            self.names, law.numbers, self._units, nodes, strict=True
        ):
            prior = node.form.constant.prior if node and node.form.constant else "scale"
            if all_unknown:
                yield f"{name} = unknown(0, 1)"
            elif law.measured or prior == "known":
                yield f"{name} = {value:.4g}"
            else:
                low, high = (
                    _place(node)
                    if node and prior == "place"
                    else _scale(max(value, node.spread if node else 0))
                )
                yield f"{name} = unknown({low:g}, {high:g}{f', {_quoted(unit)}' * bool(unit)})"

    def method(self) -> list[str]:
        law, (subject, other) = self.law, self._who.values()
        tests, factors = ([self._code(e) for e in own] for own in (law.when, law.factors))
        sizes, amount = [], ""
        if law.amounts:
            amount = f"self.{self.names[0]}"
            if law.per:
                pairs = zip(law.cases, self.names, strict=False)
                rows = [f"    {_quoted(case)}: self.{name}," for case, name in pairs]
                sizes = ["amount = {", *rows, f"}}.get({self._code(law.per)}, {amount})"]
                amount = "amount"
            if factors:
                sizes += [f"amount = {amount}"] * (not law.per)
                sizes, amount = (
                    [*sizes, *(line for own in factors for line in _joined("amount *= ", [own]))],
                    "amount",
                )
        amount = "-" * (law.sign < 0) + amount
        if law.does.setting and not law.is_plain:
            amount = f"{f'max({amount}, 1e-6)' if factors else amount}, briefly=True"
        acts = [self._code(own, amount) for own in (law.effect, law.also) if own]
        lines = [*sizes, *"\n".join(acts).splitlines()]
        if tests:
            lines = [*_joined("if ", tests, ":"), *_indented(lines)]
        lines = [*self._lines, *lines]
        if law.other:
            twins = [f"if other is {subject}:", "    continue"] * (law.other == law.subject)
            lines = [
                f"for {other} in self.things({_quoted(law.other)}):",
                *_indented(twins + lines),
            ]
        lines = [f"for {subject} in self.things({_quoted(law.subject)}):", *_indented(lines)]
        for name in dict.fromkeys(own.text for own in law.nodes() if own.name == "named"):
            lines = [f"if {_quoted(name)} not in self.scene.things:", "    return", *lines]
        words = textwrap.wrap(f'"""{self.sentence}"""', _WIDTH - 8, break_long_words=False)
        return [f"def {self.stem}(self):", *_indented([*words, *lines])]

    def _code(self, node: Expression, amount: str = "") -> str:
        if node in self._locals:
            return self._locals[node]
        law, form = self.law, node.form
        parts = [self._code(own) for own in node.parts]
        local = form.local and _fresh(form.local, {*self._locals.values(), *self._who.values()})
        things = [f"{own}.name" for own in self._who.values()][: 1 + bool(law.other)]
        place = len(law.amounts) + law.constants.index(node) if form.constant else None
        code = form.code.format(
            *parts,
            tight=[_bracketed(own) for own in parts],
            text=_quoted(node.text),
            value=place is not None and f"self.{self.names[place]}",
            amount=amount,
            **self._who,
        )
        if not local:
            return code
        if "(key," in form.code:
            self._lines.append(f'key = "{self.stem}", "{local}", {", ".join(things)}')
        self._lines += _joined(f"{local} = ", _conjuncts(code))
        self._locals[node] = local
        return local

    def _words(self, node: Expression) -> str:
        law = self.law
        return node.form.words.format(
            *map(self._words, node.parts),
            text=_identifier(node.text),
            value=f"{node.value:g}",
            subject=f"the {_identifier(law.subject)}",
            other=f"the {'other ' * (law.other == law.subject)}{_identifier(law.other)}",
        )

    def _sentence(self) -> str:
        law = self.law
        text = " and ".join(self._words(own) for own in (law.effect, law.also) if own)
        if law.does.setting:
            verb = "may not be" if law.presumed else "is not"
            text += f" {verb} the scene's" if law.is_plain else " changes"
        if law.factors:
            text += f", in proportion to {', and to '.join(map(self._words, law.factors))}"
        # A clock has already said the conditions that it counts.
        counted = {node for own in law.when for part in own.parts for node in part.walk()}
        if said := [self._words(own) for own in law.when if own not in counted]:
            text = f"when {' and '.join(said)}, {text}"
        text = re.sub(r"\[([^|]*)\|([^]]*)]", r"\1" if law.sign > 0 else r"\2", text)
        after = f" The amount depends on {self._words(law.per)}." if law.per else ""
        return f"{text[0].upper()}{text[1:]}.{after}"


def _scale(value: float) -> tuple[float, float]:
    """Return a prior that knows no more of a value than its order of magnitude."""
    middle = float(f"{10 ** (round(2 * math.log10(value)) / 2):.1g}")
    return float(f"{middle / 10:.1g}"), float(f"{middle * 10:.1g}")


def _place(node: Expression) -> tuple[float, float]:
    """Return round bounds a range or so to either side."""
    step = 10.0 ** math.floor(math.log10(size := max(node.spread, abs(node.value) / 2, 1e-6)))
    low, high = math.floor((node.value - size) / step), math.ceil((node.value + size) / step)
    return low * step, high * step


def _printed(unit: Unit) -> str:
    return re.sub(r"[^\w ^./()-]", "", str(unit))


def _identifier(text: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
    return plain if plain[:1].isalpha() else f"thing_{plain}".rstrip("_")


def _variable(kind: str) -> str:
    return (name := _identifier(kind).lower()) + "_" * (name in _RESERVED)


def _fresh(name: str, taken: set[str]) -> str:
    numbered = (f"{name}_{k}" if k > 1 else name for k in range(1, len(taken) + 2))
    taken.add(fresh := next(own for own in numbered if own not in taken))
    return fresh


def _quoted(text: float | str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {own}" for own in lines]


def _bracketed(code: str) -> str:
    loose = ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.UnaryOp
    return f"({code})" if type(ast.parse(code, mode="eval").body) in loose else code


def _conjuncts(code: str) -> list[str]:
    tree = ast.parse(code, mode="eval").body
    parts = getattr(tree, "values", [tree])
    return [ast.get_source_segment(code, own) or "" for own in parts]


def _joined(before: str, tests: list[str], after: str = "") -> list[str]:
    """Write a conjunction on one line, or else on a line a part."""
    if len(line := " and ".join(tests)) <= _LONG:
        return [f"{before}{line}{after}"]
    parts = (f"    {'and ' * bool(k)}{own}" for k, own in enumerate(tests))
    folded = (
        re.sub(r" ([<>] self\.|\* abs\()", r"\n    \1", own) if len(own) > 80 else own
        for own in parts
    )
    return [f"{before}(", *"\n".join(folded).splitlines(), f"){after}"]
