"""The reference agent: look, refine the task's sketches in a given model, act, and try again."""

from truetwin.core.progress import Progress
from truetwin.explore.lab.skills import Skill, Wait
from truetwin.explore.workbench import Workbench

_LOOK = Wait(24)  # Averaging over these frames makes the noise a fifth.
_PLANS_AN_EPISODE, _GUESSES_AN_EPISODE, _EPISODES_A_TASK = 6, 2, 4
_SURE = 0.8
_MORE_DRAWS, _MORE_ROLLOUTS = 40, 2000
_GUESS = "A guess: no plan wins on any draw."


def follow_sketches(bench: Workbench, progress: Progress) -> str:
    """Play until all is won, or return why it cannot be. It fits the model's unknowns, if any.

    Each choice follows from the workbench's events alone, so a restored workbench goes on alike.
    """
    history, world = bench.history, bench.history.environment
    while world.status != "won":
        done = len(set(history.tasks)) - 1
        progress(bench.task.name, done / (done + 1 + world.tasks_left))
        if world.steps >= world.budget:
            return "the budget of steps is used up"
        if rest := unfinished(bench):
            bench.execute(rest)
        elif world.status == "lost" or _has_tried_enough(bench):
            if not bench.task.training or history.tasks.count(bench.task) >= _EPISODES_A_TASK:
                return world.reason or "no plan reached the goal"
            bench.reset()
        elif not bench.recordings[-1].actions:
            bench.execute([_LOOK])
        else:
            if bench.execute(*_choose(bench)).status == "running" and not world.waits:
                bench.rest()
    return ""


def _choose(bench: Workbench) -> tuple[tuple[Skill, ...], str]:
    """Return the next plan, and the reason for it."""
    learned = [own for own in bench.events if own["event"] == "fit" or own.get("why")]
    # It refits once a plan has run, since looking alone says little.
    if bench.believed.names and learned and learned[-1]["event"] != "fit":
        bench.fit(quiet=True)
    best = bench.refine()
    doubtful = best.success < _SURE if bench.stale else best.success == 0
    if doubtful and bench.believed.names and bench.task.training:
        probe = bench.suggest_probes()[0]
        return probe.plan, f"An experiment, expected to teach {probe.nats:.1f} nats."
    if best.success < 1 and not bench.task.training:  # A test has no reset.
        best = bench.refine(draws=_MORE_DRAWS, budget=_MORE_ROLLOUTS)
    if best.success == 0:
        return best.plan, _GUESS
    return best.plan, f"It wins on {best.success:.0%} of {len(best.outcomes)} fresh draws."


def _has_tried_enough(bench: Workbench) -> bool:
    reasons = list[str]()  # of the plans that were chosen in this episode
    for event in bench.events:
        if event["event"] == "reset" or event.get("status") == "won":
            reasons.clear()
        elif event.get("why"):
            reasons.append(event["why"])
    return len(reasons) >= _PLANS_AN_EPISODE or reasons.count(_GUESS) >= _GUESSES_AN_EPISODE


def unfinished(bench: Workbench) -> list[Skill]:
    """Return the rest of a plan that an interruption cut short."""
    calls = []
    for event in bench.events:
        if event["event"] == "plan":
            calls = event["calls"]
        elif event["event"] == "skill":
            calls = [] if event["stopped"] or event["status"] != "running" else calls[1:]
    return [Skill.from_dict(own) for own in calls]
