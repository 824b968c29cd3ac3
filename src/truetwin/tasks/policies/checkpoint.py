"""A LeRobot checkpoint, run with its own processors as `lerobot-eval` runs it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.core.extras import needing
from truetwin.errors import PolicyError, TruetwinError, first_line
from truetwin.logs.formats.lerobot.layout import INFO
from truetwin.logs.formats.lerobot.schema import ACTION, IMAGES
from truetwin.tasks.policies.expectations import Expectations

CONFIG = "config.json"

# Where the policy lies below the folders that people name.
_BELOW = (".", "pretrained_model", "last/pretrained_model", "checkpoints/last/pretrained_model")
_PREPROCESSOR = "policy_preprocessor.json"
_PURPOSE = "A LeRobot checkpoint"
# While these have actions queued they ignore what they see, so nothing need be rendered.
_BLIND_WITHIN_A_CHUNK = ("act", "smolvla")
_LARGE_BYTES = 500 * storage.MIB


def find_checkpoint(folder: Path) -> Path | None:
    """Return the policy's own folder, given that or one above it in a training's output."""
    return next((folder / own for own in _BELOW if (folder / own / CONFIG).is_file()), None)


def fetch_checkpoint(name: str) -> Path:
    """Return the cached folder of owner/name, or of owner/name@revision, on the Hub."""
    with needing("lerobot", f"There is no file or folder {name}. {_PURPOSE}", PolicyError):
        import lerobot  # noqa: F401 (Without it, gigabytes would be fetched in vain.)
        from huggingface_hub import snapshot_download

    repo, _, revision = name.removeprefix("hf://").partition("@")
    try:
        folder = snapshot_download(
            repo, revision=revision or None, ignore_patterns=["checkpoints/*"]
        )
    except Exception as error:  # The Hub's, the network's and the cache's all differ.
        raise PolicyError(
            f"There is no file or folder {name}, and the Hub did not give a model of that name:"
            f" {first_line(error).rstrip('.')}. If it is private, log in with `hf auth login`."
        ) from error
    if (found := find_checkpoint(Path(folder))) is None:
        raise PolicyError(f"{name} on the Hub is no LeRobot checkpoint: it has no {CONFIG}.")
    return found


class Checkpoint:
    """Call `reset` when an episode begins, and `step` once a frame. No code of its own is run."""

    def __init__(self, folder: Path, task: str, robot_type: str | None) -> None:
        with needing("lerobot", _PURPOSE, PolicyError):
            import torch
            from lerobot import policies, processor
            from lerobot.configs import PreTrainedConfig
            from lerobot.envs.configs import HubEnvConfig

        if not (folder / _PREPROCESSOR).is_file():
            raise PolicyError(
                f"{folder} has no {_PREPROCESSOR}. If an older LeRobot trained it, convert it with"
                " `python -m lerobot.processor.migrate_policy_normalization`."
            )
        self._folder, self._torch, self._processor = folder, torch, processor
        self._context = {"task": task, "robot_type": robot_type or ""}
        with _loading(folder):
            self._config = config = PreTrainedConfig.from_pretrained(folder)
            config.pretrained_path = folder
            if getattr(config, "pretrained_backbone_weights", None):
                config.pretrained_backbone_weights = None  # The checkpoint has them.
            features = {**config.input_features, **config.output_features}
            host = HubEnvConfig(features=features, features_map={key: key for key in features})
            self._policy = policies.make_policy(config, env_cfg=host).eval()
            on_device = {"device_processor": {"device": str(config.device)}}
            self._before, self._after = policies.make_pre_post_processors(
                config, folder, preprocessor_overrides=on_device
            )
        self._is_relative = processor.bind_relative_anchor(self._policy, self._before) is not None
        weights = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        self.is_heavy = weights > _LARGE_BYTES or config.device != "cpu"
        """Whether one copy should have the machine to itself."""
        if not self.is_heavy:
            torch.set_num_threads(1)
        self.expectations = self._expectations()
        self._images: dict[str, Any] = {}

    def reset(self, seed: int) -> None:
        """Forget the last episode. A policy that samples its actions does so from this seed."""
        self._torch.manual_seed(seed)
        for part in (self._policy, self._before, self._after):
            part.reset()

    def step(self, observation: Mapping[str, Any]) -> Floats:
        """Return the action for an observation with the keys of its dataset."""
        torch, wants = self._torch, self.expectations
        is_blind = self._config.type in _BLIND_WITHIN_A_CHUNK and self._config.n_obs_steps == 1
        if not (is_blind and self._policy.count_queued_actions()):
            self._images = {
                key: torch.from_numpy(observation[key]).permute(2, 0, 1)[None].contiguous() / 255
                for key in (IMAGES + name for name in wants.cameras)
                if key in observation
            }
        vectors = {key: torch.from_numpy(observation[key])[None] for key in wants.observed}
        batch = self._before(vectors | self._images | self._context)
        with torch.inference_mode(), torch.autocast(self._device, enabled=self._config.use_amp):
            chosen = self._processor.policy_output_to_transition(self._policy.select_action(batch))
            action = self._after(self._processor.transition_to_policy_action(chosen))
        return np.asarray(action[0].float().cpu().numpy())

    @property
    def _device(self) -> str:
        return str(self._torch.device(self._config.device).type)

    def _expectations(self) -> Expectations:
        config, renames, statistics = self._config, dict[str, str](), dict[str, Any]()
        for step in self._before.steps:
            renames |= getattr(step, "rename_map", {})
            statistics |= step.state_dict()
        in_dataset = {new: old for old, new in renames.items()}
        sizes, cameras, ranges = {}, dict[str, tuple[int, int] | None](), {}
        for key, feature in {**config.input_features, **config.output_features}.items():
            own = in_dataset.get(key, key)
            if feature.type.name != "VISUAL":
                sizes[own] = int(np.prod(feature.shape))
                names = f"{key}.min", f"{key}.max"
                if set(names) <= set(statistics) and not (key == ACTION and self._is_relative):
                    ranges[own] = np.array([statistics[name].flatten().tolist() for name in names])
            elif renames:  # Fine-tuned, it keeps the base model's sizes and its spare cameras.
                cameras |= {own.removeprefix(IMAGES): None} if key in in_dataset else {}
            elif "empty_camera" not in key:
                cameras[own.removeprefix(IMAGES)] = feature.shape[2], feature.shape[1]
        # Such a base model also keeps its own size of state, and pads the dataset's to it.
        sizes |= {key: ends.shape[1] for key, ends in ranges.items() if key != ACTION}
        return Expectations(sizes, cameras, ranges, _trained_fps(self._folder))


def _trained_fps(folder: Path) -> float | None:
    """A checkpoint does not keep its rate, but it names its dataset, which may still be here."""
    from lerobot.utils.constants import HF_LEROBOT_HOME

    with suppress(OSError, ValueError, LookupError, TypeError):
        dataset = json.loads((folder / "train_config.json").read_bytes())["dataset"]
        root = Path(dataset["root"] or HF_LEROBOT_HOME / dataset["repo_id"])
        return float(json.loads((root / INFO).read_bytes())["fps"])
    return None


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    try:
        yield
    except TruetwinError:
        raise
    except Exception as error:  # It may be any of LeRobot's, torch's or a missing extra's.
        cause = f"{type(error).__name__}: {first_line(error).rstrip('.')}"
        raise PolicyError(f"LeRobot cannot load {folder}. {cause}.") from error
