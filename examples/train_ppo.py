"""Teach a twin's arm to reach poses, with Stable-Baselines3's PPO: python train_ppo.py TWIN"""

import sys

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

import truetwin

ARMS, STEPS = 256, 3_000_000


class ForSB3(VecEnv):
    """Stable-Baselines3 has an interface of its own. `env` must reset in the step that ends."""

    def __init__(self, env):
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self):
        return self.env.reset(seed=self._seeds[0])[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        seen, rewards, terminated, truncated, infos = self.env.step(self.actions)
        each = [{} for _ in rewards]
        for k in np.flatnonzero(terminated | truncated):
            each[k] = {
                "terminal_observation": infos["final_obs"][k],
                "TimeLimit.truncated": truncated[k],
            }
        return seen, rewards, terminated | truncated, each

    def get_attr(self, name, indices=None):
        return [getattr(self.env, name)] * self.num_envs

    def env_is_wrapped(self, wrapper, indices=None):
        return [False] * self.num_envs

    def close(self):
        self.env.close()

    set_attr = env_method = None


def missed_mrad(twin, act):
    """Return how far the joints end from their goals, on average, on new arms."""
    env = truetwin.TwinVectorEnv(twin, 1000, seconds=2)
    seen, truncated, joints = env.reset(seed=1)[0], [False], len(twin.joint_names)
    while not any(truncated):
        seen, _, _, truncated, _ = env.step(act(seen))
    return 1000 * np.abs(seen[:, :joints] - env.goal).mean()


if __name__ == "__main__":
    twin = truetwin.load_twin(sys.argv[1])
    env = VecNormalize(
        ForSB3(truetwin.TwinVectorEnv(twin, ARMS, seconds=2, autoreset_mode="SameStep"))
    )
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=lambda left: 2e-3 * left,
        n_steps=32,
        batch_size=1024,
        n_epochs=4,
        gamma=0.9,
        policy_kwargs={"log_std_init": -1},
        seed=0,
    )

    def act(seen):
        return model.predict(env.normalize_obs(seen), deterministic=True)[0]

    print(f"Untrained, the joints miss their goals by {missed_mrad(twin, act):.0f} mrad.")
    model.learn(STEPS)
    print(f"After {STEPS:,} steps, by {missed_mrad(twin, act):.0f}.")
    model.save("ppo")
    env.save("ppo-scales.pkl")
