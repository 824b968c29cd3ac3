"""Write laws as a model's Python file. That text is the only thing that is ever simulated."""

import builtins
import json
import keyword
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from truetwin.explore.discovery.laws import (
    Above,
    Condition,
    Flag,
    Force,
    Latch,
    Law,
    Near,
    Rate,
    Setting,
    Theory,
    Touching,
    Weld,
    bounds,
)
from truetwin.explore.discovery.vocabulary import TILT, Vocabulary, is_presumed
from truetwin.explore.discovery.words import sentence
from truetwin.explore.lab.scene import HELD
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.models import ResidualModel

_WIDTH = 100
_LOCALS = (
    "self math np other own holds key amount level line earlier place value ahead pushed changed"
)
_RESERVED = {*_LOCALS.split(), *dir(builtins), *keyword.kwlist}
_UNITS = {"mass": "kg", "friction": "", "damping": "N s/m", "joint_friction": "N"}
_SLOT_UNITS = {"reach": "m", "fade": "m", "decay": "s", "steps": "steps"}
_BARE = {"rate": "_per_step"}
_SUFFIXES = {"m": "_m", "s": "_s", "N": "_n", "kg": "_kg"}
_FADES = {
    "height": 'max(1 - {subject}["z"] / {fade}, 0)',
    "other height": 'max(1 - {other}["z"] / {fade}, 0)',
    "exponential": "math.exp(-{subject}.distance_m({other}) / {fade})",
    "linear": "max(1 - {subject}.distance_m({other}) / {fade}, 0)",
    "square": "1 / (1 + ({subject}.distance_m({other}) / {fade}) ** 2)",
}


class Source:
    """A theory as text, and the names that its numbers have there."""

    def __init__(self, theory: Theory, kinds: Vocabulary) -> None:
        self.theory, taken = theory, set(dir(Simulator))
        self._writers = [_Writer(law, theory, kinds, taken) for law in theory]

    def values(self, theory: Theory | None = None) -> dict[str, float]:
        """Return the unknowns by name: this theory's, or those of another of the same form."""
        pairs = zip(self._writers, theory or self.theory, strict=True)
        return {own.names[slot]: value for own, law in pairs for slot, value in law.values.items()}

    def having(self, values: Mapping[str, float]) -> Theory:
        """Reverse `values`."""
        return tuple(
            own.law.having({slot: values[own.names[slot]] for slot in own.law.values})
            for own in self._writers
        )

    def sentences(self) -> list[str]:
        """Say each law in words."""
        return [own.sentence for own in self._writers]

    def model(self) -> ResidualModel:
        """Run the text."""
        members: dict[str, Any] = {"__name__": "truetwin_discovered"}
        exec(compile(text := self._text(), "<discovered>", "exec"), members)
        return ResidualModel(members["Discovered"], text)

    def _text(self) -> str:
        methods = [own for own in self._writers if not own.rides_on_a_latch]
        blocks = [lines for own in self._writers if (lines := list(own.declarations()))]
        for hook, once in (("setup", True), ("mechanisms", False)):
            if calls := [f"    self.{own.stem}()" for own in methods if own.is_setup == once]:
                blocks.append([f"def {hook}(self):", *calls])
        blocks += [list(own.method()) for own in methods]
        body = "\n\n".join("\n".join(own) for own in blocks) or '"""Rigid bodies only."""'
        imports = [line for use, line in _IMPORTS.items() if re.search(use, body)]
        names = "Simulator, unknown" if "unknown(" in body else "Simulator"
        head = "\n\n".join([_HEAD, *imports, f"from truetwin.explore import {names}"])
        return f"{head}\n\n\nclass Discovered(Simulator):\n{textwrap.indent(body, '    ')}\n"


_HEAD = '"""Laws found by experiment. Edit them as you like: a fit finds the unknowns again."""'
_IMPORTS = {r"\bmath\.": "import math", r"\bnp\.": "import numpy as np"}


class _Writer:
    """Names from a scene reach the code only as quoted strings, or stripped to identifiers."""

    def __init__(self, law: Law, theory: Theory, kinds: Vocabulary, taken: set[str]) -> None:
        self.law, self._theory, self._kinds, effect = law, theory, kinds, law.effect
        self.is_setup = isinstance(effect, Setting) and not law.when
        self.rides_on_a_latch = isinstance(effect, Weld) and effect.latch is not None
        self.sentence = sentence(law, _identifier, is_presumed(law, theory, kinds))
        subject, other = (_variable(own) for own in (law.subject, law.other))
        self._who = {"subject": subject, "other": "other" if other == subject else other}
        self.stem = _fresh(_stem(law), taken)
        self.names = {slot: _fresh(self._name(slot), taken) for slot in law.numbers}
        self._self = {slot: f"self.{name}" for slot, name in self.names.items()}

    def declarations(self) -> Iterator[str]:
        for slot in self.law.values:
            value, mass_kg = self.law.values[slot], self._kinds[self.law.subject].mass_kg
            like_the_scene = self.law.effect == Setting("mass") and 0.2 < value / mass_kg < 5
            low, high = bounds(slot, mass_kg if like_the_scene else value)
            unit = f', "{self._unit(slot)}"' if self._unit(slot) else ""
            yield f"{self.names[slot]} = unknown({low:g}, {high:g}{unit})"
        for slot, value in self.law.known.items():
            yield f"{self.names[slot]} = {value:.4g}"

    def method(self) -> Iterator[str]:
        law, subject, other = self.law, *self._who.values()
        words = textwrap.wrap(f'"""{self.sentence}"""', _WIDTH - 8, break_long_words=False)
        lines = [f"for {subject} in self.things({_quoted(law.subject)}):"]
        if isinstance(law.effect, Setting):
            lines += _indented(self._setting(law.effect))
        elif law.other:
            twins = [f"if other is {subject}:", "    continue"] * (law.other == law.subject)
            loop = f"for {other} in self.things({_quoted(law.other)}):"
            lines += _indented([loop, *_indented([*twins, *self._acts()])])
        else:
            lines += _indented(self._acts())
        yield f"def {self.stem}(self):"
        yield from _indented([*words, *lines])

    def _acts(self) -> list[str]:
        law, effect, subject, other = self.law, self.law.effect, *self._who.values()
        lines, active = self._gate()
        if isinstance(effect, Force):
            return lines + self._force(effect, active)
        if isinstance(effect, Weld):
            parting = ["else:", f"    {subject}.part_from({other})"] * effect.lets_go
            joining = _guarded(f"not {subject}.is_joined_to({other})", self._weld(effect))
            return [*lines, *_guarded(active, joining), *parting]
        assert isinstance(effect, Rate | Latch)
        feature = f"{subject}[{_quoted(effect.feature)}]"
        if isinstance(effect, Latch):
            rider = Law(law.subject, Weld(effect), law.other) in self._theory
            weld = [f"{subject}.weld_to({other})"] * rider
            return lines + _guarded(active, [f"{feature} = {effect.value:g}", *weld])
        sign, nearer = ("+", "min") if effect.sign > 0 else ("-", "max")
        steps, amount = self._amount()
        if "limit" not in law.known:
            return lines + _guarded(active, [*steps, f"{feature} {sign}= {amount}"])
        limit = self._self["limit"]
        moving = [
            *steps,
            f"value = {feature} {sign} {amount}",
            f"{feature} = {nearer}(value, {limit})",
        ]
        short = f"{feature} {'<' if effect.sign > 0 else '>'} {limit}"
        return lines + _guarded(active, _guarded(short, moving))

    def _gate(self) -> tuple[list[str], str]:
        """Return some statements, and then the expression that says whether the law acts."""
        law, effect, tests = self.law, self.law.effect, list(map(self._test, self.law.when))
        if isinstance(effect, Latch) and effect.feature in self._kinds[law.subject].flags:
            tests.insert(0, self._test(Flag("subject", effect.feature, not effect.value)))
        lines, holds = [], " and ".join(tests) or "True"
        if len(holds) > 60 or (law.timing and tests):
            spread = [f"    {'and ' * bool(k)}{own}" for k, own in enumerate(tests)]
            spread = [part for own in spread for part in _folded(own)]
            lines = ["holds = (", *spread, ")"] if len(holds) > 60 else [f"holds = {holds}"]
            holds = "holds"
        if law.timing or getattr(effect, "decay", ""):
            things = [f"{self._who[who]}.name" for who in self._who][: 1 + bool(law.other)]
            lines.append(f'key = "{self.stem}", {", ".join(things)}')
        if law.timing in ("in all", "once"):
            lines.append(f"self.memory[key] += bool({holds})")
            still = f"{holds} and " * (law.timing == "in all")
            return lines, f"{still}self.memory[key] >= {self._self['steps']}"
        return lines, f"self.lasted(key, {holds}) >= {self._self['steps']}" if law.timing else holds

    def _test(self, condition: Condition) -> str:
        name = _quoted(condition.name)
        thing = (
            f"self[{name}]" if condition.name else self._who[getattr(condition, "who", "subject")]
        )
        if isinstance(condition, Flag):
            feature = _quoted(condition.feature)
            test = f"{thing}.held" if condition.feature == HELD else f"{thing}[{feature}]"
            test = "not " * (not condition.wanted) + test
        elif isinstance(condition, Above):
            reading = condition.reading
            value = f"{thing}.tilt" if reading == TILT else f"{thing}[{_quoted(reading)}]"
            test = f"{value} {'>' if condition.wanted else '<='} {self._self['threshold']}"
        else:
            test = self._closeness(condition, thing, self._who["other"])
        return f"{name} in self.scene.things and {test}" if condition.name else test

    def _closeness(self, condition: Near | Touching, subject: str, other: str) -> str:
        if not isinstance(condition, Near):
            return f"{subject}.touches({other})"
        here, there = (
            f"{thing}.site_m({_quoted(site)})" if site else f"{thing}.position_m"
            for thing, site in ((subject, condition.own_site), (other, condition.other_site))
        )
        if condition.measure == "beam":
            ahead = f"(ahead := {other}.axes @ ({here} - {there}))"
            return f"{ahead}[1] > 0 and abs(ahead[0]) < {self._self['reach']}"
        cut = "[:2]" * (condition.measure == "level")
        return f"math.dist({here}{cut}, {there}{cut}) < {self._self['reach']}"

    def _amount(self) -> tuple[list[str], str]:
        if self.law.per is None:
            return [], self._self["amount"]
        thing, trait = self._who[self.law.per[0]], self.law.per[1]
        rows = []
        for slot in self.law.amounts:
            case = slot.partition(":")[2]
            rows.append(f"    {float(case) if trait else _quoted(case)}: {self._self[slot]},")
        key = f"{thing}[{_quoted(trait)}]" if trait else f"{thing}.name"
        return ["amount = {", *rows, f"}}.get({key}, {self._self[self.law.amounts[0]]})"], "amount"

    def _force(self, force: Force, active: str) -> list[str]:
        (subject, other), before = self._who.values(), []
        lines, amount = self._amount()
        factors = []
        if force.decay:
            kept = f"math.exp(-self.scene.period_s / {self._self['decay']})"
            if force.decay == "after":
                before = [f'level = self.memory[key, "level"] * {kept}']
                before.append(f'level = self.memory[key, "level"] = 1.0 if {active} else level')
                active, factors = "level > 0.001", ["level"]
            else:
                before = [f'earlier = self.lasted((key, "age"), {active}) - 1']
                active, factors = "earlier >= 0", [f"{kept} ** earlier"]
        if force.fade:
            factors.append(_FADES[force.fade].format(fade=self._self["fade"], **self._who))
        if factors:
            lines += [f"amount = {amount}"] * (amount != "amount")
            lines, amount = [*lines, *(f"amount *= {own}" for own in factors)], "amount"
        amount = "-" * (force.sign < 0) + amount
        if force.frame == "world":
            push = f"({', '.join(amount if k == force.axis else '0' for k in range(3))})"
        elif force.name:
            push = f"{amount} * self[{_quoted(force.name)}].axes[{force.axis}]"
            active += f" and {_quoted(force.name)} in self.scene.things"
            active = active.removeprefix("True and ")
        elif force.frame in self._who:
            push = f"{amount} * {self._who[force.frame]}.axes[{force.axis}]"
        else:
            line = f"{subject}.position_m - {other}.position_m"
            lines.append(
                f"line = ({line}) * (1, 1, 0)" if "level" in force.frame else f"line = {line}"
            )
            push = f"{amount} * line / max(np.linalg.norm(line), 0.001)"
        # What is fixed to a thing pulls on it where it is fixed.
        pair = "weld", frozenset((self.law.subject, self.law.other))
        if any(own.key == pair for own in self._theory):
            lines.append(f"pushed = {other} if {other}.is_welded_to({subject}) else {subject}")
            subject = "pushed"
        return before + _guarded(active, [*lines, f"{subject}.push({push})"])

    def _weld(self, weld: Weld) -> list[str]:
        subject, other = self._who.values()
        if not weld.snaps:
            return [f"{subject}.weld_to({other})"]
        place, lines = [], []
        for axis in "xyz":
            terms = [self._self.get(axis, "")]
            terms += [
                f"earlier * {self._self[slot]}" for slot in self._self if slot == f"next_{axis}"
            ]
            place.append(" + ".join(filter(None, terms)) or "0")
        if any("earlier" in own for own in place):
            peers = f"self.things({_quoted(self.law.subject)})"
            lines.append(f"earlier = sum(own.is_welded_to({other}) for own in {peers})")
        return [*lines, f"place = {', '.join(place)}", f"{subject}.weld_to({other}, place)"]

    def _setting(self, setting: Setting) -> list[str]:
        (subject, other), (lines, amount) = self._who.values(), self._amount()
        if not self.law.when:
            return [*lines, f"{subject}.set_{setting.name}({amount})"]
        gate, active = self._gate()
        if self.law.other:
            twins = [f"if other is {subject}:", "    continue"] * (
                self.law.other == self.law.subject
            )
            loop = f"for {other} in self.things({_quoted(self.law.other)}):"
            gate = [*twins, *gate, *_guarded(active, ["changed = True"])]
            gate, active = ["changed = False", loop, *_indented(gate)], "changed"
        key = f'"{self.stem}", {subject}.name, "value"'
        return [
            *lines,
            *gate,
            f"value = {amount} if {active} else {self._self['usual']}",
            f"if self.memory[{key}] != value:",
            f"    self.memory[{key}] = value",
            f"    {subject}.set_{setting.name}(value)",
        ]

    def _unit(self, slot: str) -> str:
        effect = self.law.effect
        if isinstance(effect, Weld) and slot not in ("steps", "threshold"):
            return "m"
        if not slot.startswith(("amount", "usual")):
            return _SLOT_UNITS.get(slot, "")
        if isinstance(effect, Setting):
            return _UNITS[effect.name]
        return "N" if isinstance(effect, Force) else "a step"

    def _name(self, slot: str) -> str:
        word, _, case = slot.partition(":")
        if word == "amount":
            trait = self.law.per[1] if self.law.per else ""
            word = f"{trait}_{float(case):g}" if trait else case
        suffix = _SUFFIXES.get(
            self._unit(slot), "" if word else _BARE.get(self.law.effect.form, "_coefficient")
        )
        return _identifier(f"{self.stem}{'_' * bool(word)}{word}{suffix}")


def _stem(law: Law) -> str:
    effect = law.effect
    if isinstance(effect, Rate):
        return _identifier(f"{effect.feature}_{'rise' if effect.sign > 0 else 'fall'}")
    if isinstance(effect, Latch):
        return _identifier(f"{effect.feature}_{'set' if effect.value else 'clear'}")
    word = effect.name if isinstance(effect, Setting) else effect.form
    return _identifier(f"{law.subject}_{word}")


def _identifier(text: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
    return plain if plain[:1].isalpha() else f"thing_{plain}".rstrip("_")


def _variable(kind: str) -> str:
    return (name := _identifier(kind)) + "_" * (name in _RESERVED)


def _fresh(name: str, taken: set[str]) -> str:
    numbered = (f"{name}_{k}" if k > 1 else name for k in range(1, len(taken) + 2))
    taken.add(fresh := next(own for own in numbered if own not in taken))
    return fresh


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {own}" for own in lines]


def _folded(test: str) -> list[str]:
    """Break a long comparison before its right side."""
    left, _, right = test.rpartition(" < self.")
    return [left, f"    < self.{right}"] if left and len(test) > _WIDTH - 16 else [test]


def _guarded(test: str, lines: list[str]) -> list[str]:
    return lines if test == "True" else [f"if {test}:", *_indented(lines)]
