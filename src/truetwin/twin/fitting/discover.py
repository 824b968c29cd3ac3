"""Search for the mechanisms that a recording calls for."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from truetwin.core.inference.search import Found, search
from truetwin.core.progress import Progress, portion, silent
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.families import Family, MassFamily
from truetwin.twin.fitting.joint_fit import scan
from truetwin.twin.fitting.pieces import lowest
from truetwin.twin.fitting.play import BACKLASH, FRICTION, with_play_and_friction
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Problem, Values
from truetwin.twin.fitting.siblings import from_siblings
from truetwin.twin.fitting.speed_limits import with_sound_speed_limit
from truetwin.twin.fitting.zeros import ZeroJudge
from truetwin.twin.mechanism import AnyMechanism, ArmMechanism
from truetwin.twin.mechanisms import PLAIN_SERVO, library

Discovery = Found[Values, Site]

_COUPLED_SHARE, _LEAST_STEPS = 0.6, 18_000  # of a single joint's sample, for the slower kernel
_TIMING = ("delay", "acceleration_limit", "armature", "damping", "stribeck_friction")
_IDLE = 1e-3  # of the loss
_PLAY_GAIN = 0.03  # of the loss, for the search to start again with play
_ZERO = library()["zero_angle"]


def discover(
    bench: PreparedEpisodes, found: Discovery, joints: Collection[int], progress: Progress
) -> Discovery:
    """Alternate between some single joints and the whole arm, until the arm's structure stands."""
    for start, stop in ((0.0, 0.7), (0.7, 0.9)) if joints else ():
        middle = (start + 2 * stop) / 3
        found = _search_joints(bench, found, joints, portion(progress, start, middle))
        model, restarted = from_siblings(bench, found.model, found.gains, joints)
        if restarted:
            found = _search_joints(bench, Discovery(model, found.gains), restarted, silent)
        if len(joints) <= len(bench.joints) / 2:
            break  # What concerns the whole arm would have unsettled more of its joints.
        progress("Searching the whole arm", middle)
        before, joints = set(found.model), bench.joints
        found = _search_masses(bench, _search_contacts(bench, found))
        if set(found.model) == before:
            break
    return found


def with_contacts(bench: PreparedEpisodes, values: Values) -> Values:
    """Look for contact early: until it is masked, every joint would try to explain it."""
    return _search_contacts(bench, Discovery(values, {})).model


def _search_joints(
    bench: PreparedEpisodes, found: Discovery, joints: Collection[int], progress: Progress
) -> Discovery:
    options = [Site(m, 0) for m in bench.mechanisms if m.is_local() and m.name not in PLAIN_SERVO]
    usual = [Site(library()[name], 0) for name in ("delay", "dry_friction")]
    gains = {
        site: gain
        for site, gain in found.gains.items()
        if not (site.mechanism.is_local() and site.joint in joints)
        or site.mechanism.name in _fixed_by(bench.priors.get(site.joint or 0, ()))
    }

    def fit(problem: Problem, own: Values) -> Values:
        known = _fixed_by(problem.sizes[0].priors)
        expected = [site for site in usual if site.mechanism.name not in known]
        for site in expected:
            own = own if site in own else scan(problem.with_noise_of(own), own, site)
        slides = bench.robot.slides[problem.joints[0]]
        offered = [site for site in options if not (slides and site.mechanism.without_model)]
        offered = [site for site in offered if site.mechanism.name not in known]
        # Such a servo has gears, whose friction terms predict new motion best all together.
        geared = [site for site in own if site.mechanism.fills("friction")] if known else []
        if known:  # Its top speed is its motor's. Had someone set one, it would not count as known.
            offered = [site for site in offered if site.mechanism.name != "speed_limit"]
            offered.append(Site(library()["starting_torque"], 0))
        result = search(family := Family(problem, offered), own, expected, geared)
        result = _without_idle(family.problem, _with_play_settled(family, result, expected, geared))
        gains.update({Site(s.mechanism, problem.joints[0]): g for s, g in result.gains.items()})
        return result.model

    progress("Searching each joint", 0.0)
    with bench.only_at(joints):
        values = bench.each_joint(found.model, fit, partial(progress, "Searching each joint"))
    return Discovery(values, gains)


def _fixed_by(priors: Iterable[tuple[str, str]]) -> set[str]:
    """Name the mechanisms that a joint's firmware puts beyond doubt."""
    return {name for name, _ in priors if not library()[name].fills("friction")}


def _with_play_settled(
    family: Family, found: Discovery, usual: Sequence[Site], sure: Sequence[Site]
) -> Discovery:
    """Search again if play and friction do better together than the search could see."""
    both = with_play_and_friction(family.problem, found.model)
    if family.problem.loss(both) < (1 - _PLAY_GAIN) * family.problem.loss(found.model):
        found = search(family, both, usual, sure)
    if BACKLASH in found.model and FRICTION not in found.model:
        # Every gearbox has friction. Left out for want of proof, it would all count as play.
        both = with_play_and_friction(family.problem, found.model)
        if family.problem.loss(both) < family.problem.loss(found.model):
            gains = {FRICTION: 0.0} | found.gains
            return Discovery(both, {site: gain for site, gain in gains.items() if site in both})
    return found


def _without_idle(problem: Problem, found: Discovery) -> Discovery:
    """Drop what stayed on the luck of a refit and does nothing, such as a delay of zero."""
    model = with_sound_speed_limit(problem, found.model)
    loss = problem.loss(model)
    for site in found.gains:
        simpler = {other: own for other, own in model.items() if other != site}
        model = simpler if problem.loss(simpler) < loss * (1 + _IDLE) else model
    return Discovery(model, {site: gain for site, gain in found.gains.items() if site in model})


def _search_contacts(bench: PreparedEpisodes, found: Discovery) -> Discovery:
    """Test forces from outside where the tool is lowest. The joints' values are held."""
    options = arm_sites(bench, [m for m in bench.mechanisms if _needs_a_scan(m)])
    if not options:
        return found
    sample = bench.whole_arm.only(lowest(bench.robot, bench.whole_arm.pieces, _steps(bench)))
    return _merged(found, search(Family(sample, options, free=options), found.model), options)


def _search_masses(bench: PreparedEpisodes, found: Discovery) -> Discovery:
    options = arm_sites(
        bench, [m for m in bench.mechanisms if not m.is_local() and not _needs_a_scan(m)]
    )
    # A controller has no neutral value to start from; it is only checked here.
    options = [site for site in options if site in found.model or not site.mechanism.standard]
    if not options:
        return found
    problem = replace(bench.whole_arm, pieces=bench.clear_pieces(found.model))
    sample = problem.sample(_steps(bench)).with_noise_of(found.model)
    # Masses trade off against the arm's servos, friction and offsets, and against little else.
    arm = bench.robot.arm_joints
    free = [s for s in found.model if s.mechanism.standard and s.joint is not None and arm[s.joint]]
    free = [s for s in free if s.joint not in bench.priors or s.mechanism.name not in _TIMING]
    free += options
    result = _merged(found, _masses_and_zeros(bench, sample, found.model, options, free), options)
    if len(sample.pieces) == len(problem.pieces):
        return result

    # The sample only proposes. The joints are refitted, and the change judged, on all the data.
    kept = Discovery(found.model, result.gains | found.gains)
    if set(result.model) == set(found.model):
        return kept
    problem = problem.with_noise_of(found.model)
    lost_a_zero = any(s.mechanism is _ZERO for s in found.model.keys() - result.model.keys())
    proposed = {
        s: (found.model if s.mechanism.is_local() else result.model)[s] for s in result.model
    }
    refitted = bench.each_joint(
        proposed, lambda joint, own: joint.with_noise_of(own).refine(own, 6)
    )
    better = lost_a_zero or problem.loss(refitted) < 0.99 * problem.loss(found.model)
    return Discovery(refitted, result.gains) if better else kept


def _masses_and_zeros(
    bench: PreparedEpisodes, problem: Problem, values: Values, options: list[Site], free: list[Site]
) -> Discovery:
    """Search, and do so again without any zero whose sag a mass could explain as well."""
    judge, zeros = ZeroJudge(bench.robot, problem), [s for s in options if s.mechanism is _ZERO]
    barred = {site for site in zeros if not judge.allows(values, site)}
    while True:
        start = {site: own for site, own in values.items() if site not in barred}
        left = [site for site in options if site not in barred]
        found = search(MassFamily(problem, left, free), start)
        kept = [site for site in zeros if site in found.model]
        if not (unsound := {site for site in kept if not judge.allows(found.model, site)}):
            return found
        barred |= unsound


def _steps(bench: PreparedEpisodes) -> float:
    return max(_COUPLED_SHARE * bench.sample_steps, _LEAST_STEPS)


def _needs_a_scan(mechanism: AnyMechanism) -> bool:
    """Tell the mechanisms of the whole arm that cannot be assumed to be smooth, and nil at zero."""
    return mechanism.touches() or not (mechanism.is_local() or mechanism.name in library())


def arm_sites(bench: PreparedEpisodes, mechanisms: Sequence[AnyMechanism]) -> list[Site]:
    """Return the places where mechanisms that need the coupled model can act."""
    if not bench.robot.has_geometry:
        return []
    arm = [joint for joint in bench.joints if bench.robot.arm_joints[joint]]
    return [
        Site(mechanism, joint)
        for mechanism in mechanisms
        for joint in ([None] if issubclass(mechanism, ArmMechanism) else arm)
    ]


def _merged(old: Discovery, new: Discovery, searched: Sequence[Site]) -> Discovery:
    return Discovery(
        new.model, {s: g for s, g in old.gains.items() if s not in searched} | new.gains
    )
