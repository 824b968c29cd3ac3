"""Translate the laws in a journal of format 1, which knew a fixed list of cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from truetwin.explore.discovery.forms import (
    changes,
    clocks,
    distances,
    flags,
    forces,
    operators,
    places,
    readings,
    settings,
    thresholds,
    welds,
)
from truetwin.explore.discovery.language.expressions import Expression
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.offers import LAW, OTHER, SUBJECT, named
from truetwin.explore.discovery.vocabulary import Vocabulary, kind_of, vocabulary_of
from truetwin.explore.lab.trace import Trace

Stored = Mapping[str, Any]


def from_format_1(stored: Sequence[Stored], traces: Sequence[Trace]) -> Theory:
    """Return the same physics in today's language. Times were in steps, and are now in seconds."""
    laws: list[Law] = []
    for own in stored:
        if latch := own["effect"].get("latch"):  # This weld shares a latch's moment.
            key = own["subject"], own["other"], _latch(latch)
            both = welds.weld(SUBJECT, OTHER)
            laws = [
                replace(o, also=both) if (o.subject, o.other, o.effect) == key else o for o in laws
            ]
        else:
            laws += _translated(own, vocabulary_of(traces), traces[-1].scene.period_s)
    return tuple(laws)


def _translated(own: Stored, kinds: Vocabulary, period_s: float) -> list[Law]:
    effect, numbers = own["effect"], {**own["values"], **own["known"]}
    form, timing, sign = effect["form"], own["timing"], effect.get("sign", 1)
    law = Law(own["subject"], SUBJECT, own["other"], price=LAW, measured=not own["values"])
    when = tuple(_condition(part, numbers, law, kinds) for part in own["when"])
    if form == "latch" and timing and effect["feature"] in kinds[law.subject].flags:
        when = (flags.off if effect["value"] else flags.on)(SUBJECT, text=effect["feature"]), *when
    if timing:
        clock = (clocks.age if timing == "in a row" else clocks.total)(clocks.all_of(when))
        when = *when * (timing == "in all"), clocks.passed(clock, value=numbers["steps"] * period_s)
    slots = [slot for slot in numbers if slot.startswith("amount")]
    law = replace(law, when=when, amounts=tuple(numbers[slot] for slot in slots))
    if own["per"]:
        thing, trait = {"subject": SUBJECT, "other": OTHER}[own["per"][0]], own["per"][1]
        cases = tuple((float if trait else str)(slot.partition(":")[2]) for slot in slots)
        law = replace(
            law,
            per=(readings.feature if trait else readings.name_of)(thing, text=trait),
            cases=cases,
        )
    if form == "latch":
        return [replace(law, effect=_latch(effect))]
    if form == "rate":
        limited = (changes.rise if sign > 0 else changes.fall) if "limit" in numbers else None
        does = (limited or changes.rate)(
            SUBJECT, text=effect["feature"], value=numbers.get("limit", 0)
        )
        amounts = tuple(one / period_s * (1 if limited else sign) for one in law.amounts)
        return [replace(law, effect=does, amounts=amounts)]
    if form == "setting":
        law = replace(law, effect=getattr(settings, effect["name"])(SUBJECT))
        usual = (
            [Law(law.subject, law.effect, amounts=(numbers["usual"],), price=LAW)] if when else []
        )
        return [*usual, law]
    if form == "weld":
        lengths_m = [numbers.get(part + axis, 0.0) for part in ("", "next_") for axis in "xyz"]
        law = replace(
            law, effect=welds.snapping(lengths_m) if effect["snaps"] else welds.weld(SUBJECT, OTHER)
        )
        parting = replace(
            law, effect=welds.part(SUBJECT, OTHER), when=(clocks.unless(clocks.all_of(when)),)
        )
        return [law, *[parting] * effect["lets_go"]]
    return [_force(law, effect, numbers)]


def _force(law: Law, effect: Stored, numbers: Mapping[str, float]) -> Law:
    frame, sign, fade = effect["frame"], effect["sign"], effect["fade"]
    if frame == "world":
        way = forces.world[effect["axis"]]()
    elif "line" in frame:
        way, sign = (
            (forces.towards if frame == "line" else forces.level_towards)(SUBJECT, OTHER),
            -sign,
        )
    else:
        way = forces.axis[effect["axis"]](_thing({"who": frame, **effect}))
    when, factors, size = law.when, [], sign
    if fade:
        length_m, gap = (
            numbers["fade"],
            distances.distance(*map(distances.origin, (SUBJECT, OTHER))),
        )
        gap = (
            readings.coordinate(OTHER if "other" in fade else SUBJECT, text="z")
            if "height" in fade
            else gap
        )
        shape = {"exponential": operators.fading, "square": operators.softened}.get(
            fade, operators.shortfall
        )
        factors.append(shape(gap, value=length_m, spread=length_m * (shape is operators.shortfall)))
        size /= length_m if shape is operators.shortfall else 1
    if effect["decay"]:
        clock = clocks.lapse if effect["decay"] == "after" else clocks.age
        factors.append(operators.fading(clock(clocks.all_of(when)), value=numbers["decay"]))
        when = when * (clock is clocks.age)
    does = forces.force(forces.handle(SUBJECT, OTHER) if law.other else SUBJECT, way)
    amounts = tuple(size * own for own in law.amounts)
    return replace(law, effect=does, when=when, factors=tuple(factors), amounts=amounts)


def _condition(
    own: Stored, numbers: Mapping[str, float], law: Law, kinds: Vocabulary
) -> Expression:
    thing = _thing(own)
    if own["form"] == "flag":
        return (flags.on if own["wanted"] else flags.off)(thing, text=own["feature"])
    if own["form"] == "touching":
        return places.touches(thing, OTHER)
    if own["form"] == "above":
        word, value, kind = (
            own["reading"],
            numbers["threshold"],
            kind_of(thing.name, thing.text, law, kinds),
        )
        form = {"z": readings.coordinate, "tilt": readings.tilt}.get(word, readings.feature)
        if kind and word in kind.joints:
            form = readings.hinge if word in kind.hinges else readings.slide
        reading = form(thing, text=word * (word != "tilt"))
        return (thresholds.above if own["wanted"] else thresholds.below)(
            reading, value=value, spread=abs(value) + 0.01
        )
    here, there = (
        distances.site(end, text=site) if site else distances.origin(end)
        for end, site in ((thing, own["own_site"]), (OTHER, own["other_site"]))
    )
    measure = distances.distance if own["measure"] == "space" else distances.level_distance
    gap = distances.aside(here, OTHER) if own["measure"] == "beam" else measure(here, there)
    return distances.near(gap, value=numbers["reach"])


def _thing(own: Stored) -> Expression:
    if own.get("name"):
        return named(text=own["name"])
    return OTHER if own.get("who") == "other" else SUBJECT


def _latch(own: Stored) -> Expression:
    return changes.latch(SUBJECT, text=own["feature"], value=own["value"])
