"""The pickup worlds, as `grade` runs them."""

from dataclasses import dataclass

from truetwin.errors import GradeError
from truetwin.worlds.grading.ladder import EpisodeOutcome, Ladder
from truetwin.worlds.grading.worker import Agent, AgentError
from truetwin.worlds.pickup.episode import PickupEpisode, controller_spec
from truetwin.worlds.pickup.panda import Panda
from truetwin.worlds.pickup.rules import LADDER, PERIOD_S, SCENARIOS, Plant, Scenario
from truetwin.worlds.pickup.two_link import TwoLink

ARMS: dict[str, type[Plant]] = {"pickup-lag": TwoLink, "panda-pickup": Panda}


@dataclass(frozen=True)
class PickupWorld:
    """See `trials.seeds.World`. The trace of an episode is the `Episode` itself."""

    arm: type[Plant]
    scenario: Scenario
    ladder: Ladder = LADDER

    @classmethod
    def named(cls, world: str, scenario: str) -> "PickupWorld":
        """Look both up."""
        for kind, name, known in (("world", world, ARMS), ("scenario", scenario, SCENARIOS)):
            if name not in known:
                raise GradeError(f"There is no {kind} {name!r}. Choose from {', '.join(known)}.")
        return cls(ARMS[world], SCENARIOS[scenario])

    def run(self, seed: int, agent: Agent) -> tuple[EpisodeOutcome, PickupEpisode]:
        """Run a new controller to the end, or to its first fault."""
        episode = PickupEpisode(self.arm, self.scenario, seed)
        try:
            agent.begin(controller_spec(self.arm, self.scenario))
            while not episode.done:
                episode.advance(agent.step(episode.observe()))
        except AgentError as error:
            failure = f"at {len(episode.errors) * PERIOD_S:.2f} s, {error}"
            return EpisodeOutcome(seed, failure=failure), episode
        return EpisodeOutcome(seed, episode.metrics()), episode
