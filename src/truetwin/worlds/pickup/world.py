"""A pickup world: an arm in a scenario, and its episode against a controller."""

from dataclasses import dataclass

from truetwin.worlds.grading.agent import Agent, AgentError
from truetwin.worlds.grading.ladder import EpisodeOutcome, Ladder
from truetwin.worlds.grading.options import one_of
from truetwin.worlds.pickup.episode import PickupEpisode, controller_spec
from truetwin.worlds.pickup.panda import Panda
from truetwin.worlds.pickup.rules import LADDER, PERIOD_S, SCENARIOS, Plant, Scenario
from truetwin.worlds.pickup.two_link import TwoLink

ARMS: dict[str, type[Plant]] = {"pickup-lag": TwoLink, "panda-pickup": Panda}


@dataclass(frozen=True)
class PickupWorld:
    """A `GradedWorld`. The trace of an episode is the `PickupEpisode` itself."""

    arm: type[Plant]
    scenario: Scenario
    ladder: Ladder = LADDER

    @classmethod
    def named(cls, world: str, scenario: str) -> "PickupWorld":
        """Look both up."""
        arm = ARMS[one_of(ARMS, world, "world")]
        return cls(arm, SCENARIOS[one_of(SCENARIOS, scenario, "scenario")])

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
