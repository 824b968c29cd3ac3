"""A law as an English sentence."""

from collections.abc import Callable

from truetwin.explore.discovery.laws import (
    Above,
    Condition,
    Flag,
    Force,
    Latch,
    Law,
    Near,
    Rate,
    Weld,
)
from truetwin.explore.discovery.vocabulary import HEIGHT
from truetwin.explore.lab.scene import HELD

_FADES = {"": "", "height": "as it rises", "other height": "as {other} rises"}
_TIMINGS = {
    "": ("when", ""),
    "in a row": ("when", " for a time"),
    "in all": ("when", " for a time in all"),
    "once": ("once", " for a time, and from then on"),
}
_DECAYS = {"": "", "while": " The push decays meanwhile.", "after": " Then the push dies away."}


def sentence(law: Law, plain: Callable[[str], str], presumed: bool) -> str:
    """`plain` makes a name from the scene safe to quote. A `presumed` law needed no evidence."""
    subject = f"the {plain(law.subject)}"
    other = f"the {'other ' * (law.other == law.subject)}{plain(law.other)}"
    who, effect = {"subject": subject, "other": other}, law.effect

    def clause(own: Condition) -> str:
        thing = f"the {plain(own.name)}" if own.name else who[getattr(own, "who", "subject")]
        if isinstance(own, Flag):
            if own.feature == HELD:
                return f"{thing} is {'not ' * (not own.wanted)}held"
            return f"{thing} has {plain(own.feature)} = {int(own.wanted)}"
        if isinstance(own, Above):
            reading = "height" if own.reading == HEIGHT else plain(own.reading)
            return f"{thing}'s {reading} is {'above' if own.wanted else 'below'} a threshold"
        if not isinstance(own, Near):
            return f"{thing} touches {other}"
        here, there = (
            f"{end}'s {plain(site)}" if site else end
            for end, site in ((thing, own.own_site), (other, own.other_site))
        )
        way = "in front of" if own.measure == "beam" else "near"
        return f"{here} is {way} {there}{' as seen from above' * (own.measure == 'level')}"

    clauses, after = " and ".join(map(clause, law.when)), ""
    if isinstance(effect, Rate):
        does = f"{subject}'s {plain(effect.feature)} {'rises' if effect.sign > 0 else 'falls'}"
        does += " to a limit" * ("limit" in law.known)
    elif isinstance(effect, Latch):
        does = f"{subject}'s {plain(effect.feature)} becomes {effect.value:g}"
    elif isinstance(effect, Force):
        fade = _FADES.get(effect.fade, "with distance").format(other=other)
        way = _way(effect, who | ({"other": f"the {plain(effect.name)}"} if effect.name else {}))
        does = f"{subject} is pushed {way}{', less ' * bool(fade)}{fade}"
        after = _DECAYS[effect.decay]
    elif isinstance(effect, Weld):
        does = f"{subject} {'snaps' if effect.snaps else 'is welded'} to {other}"
        after = " Then they part." * effect.lets_go
        if effect.latch:
            clauses = f"{subject}'s {plain(effect.latch.feature)} becomes {effect.latch.value:g}"
    else:
        verb = "changes" if law.when else f"{'may not be' if presumed else 'is not'} the scene's"
        does = f"{subject}'s {effect.name.replace('_', ' ')} {verb}"
    if law.per:
        after += f" The amount depends on {who[law.per[0]]}'s {plain(law.per[1] or 'name')}."
    when, lasting = _TIMINGS[law.timing]
    text = f"{when} {clauses or 'the episode has run'}{lasting}, {does}"
    text = text if clauses or lasting else does
    return f"{text[0].upper()}{text[1:]}.{after}"


def _way(force: Force, who: dict[str, str]) -> str:
    if "line" in force.frame:
        return f"{'away from' if force.sign > 0 else 'towards'} {who['other']}"
    if (force.frame, force.axis) == ("world", 2):
        return "up" if force.sign > 0 else "down"
    frame = who.get(force.frame, "the world")
    return f"{'along' if force.sign > 0 else 'against'} {frame}'s {'xyz'[force.axis]} axis"
