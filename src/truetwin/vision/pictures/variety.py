"""How each camera films one episode: as the real one did, or varied around that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.robots.poses import inverse, pose_of, turned
from truetwin.vision.pictures.figure import Figure
from truetwin.vision.pictures.looks import CameraLooks, Light, Looks, Take
from truetwin.vision.pinhole import Pinhole

# How far looks vary. Gains are drawn evenly in their logarithm, up to these factors either way.
_SHADE = 1.35  # of each colour
_TINT = 0.05  # added to its red, green and blue: so little that each thing keeps its hue
_EXPOSURE = 1.25
_WHITE_BALANCE = 1.08
_SHARPNESS = 1.5  # of blur, noise, and the softness of shadows
_RESPONSE = 1.5  # of each kind of light
_LAMP = 0.35  # radians, as a standard deviation


@dataclass(frozen=True, eq=False)
class Setup:
    """All that one camera's pictures depend on, but for the scene's state."""

    name: str
    pinhole: Pinhole
    take: Take | None
    light: Light
    colours: Floats  # (parts, 3) from 0 to 1
    blur_px: float
    noise: float
    gains: tuple[float, ...] = (1.0, 1.0, 1.0)  # of the whole picture's red, green and blue


def as_found(
    looks: Looks, figure: Figure, cameras: Mapping[str, Pinhole], take: Take | None
) -> dict[str, Setup]:
    """A camera that did not film the logs takes its looks from one that did."""
    setups = {}
    for name, pinhole in cameras.items():
        own = looks.cameras.get(name) or next(iter(looks.cameras.values()), CameraLooks())
        bodies = [figure.body_names[body] for body in figure.part_bodies]
        colours = [
            np.add(own.colours.get(part, rgb), own.tints.get(body, 0.0))
            for part, body, rgb in zip(figure.part_names, bodies, figure.part_colours, strict=True)
        ]
        # Shrinking a picture sharpens it, down to what hides the steps of its edges.
        scale = pinhole.size_px[0] / (own.width_px or pinhole.size_px[0])
        blur_px = max(own.blur_px * scale, CameraLooks().blur_px * min(1 / scale, 0.8))
        painted = np.reshape(colours, (-1, 3)).clip(0, None)
        setups[name] = Setup(
            name, pinhole, take, looks.light, painted, blur_px, own.noise * min(scale, 1)
        )
    return setups


def varied(
    looks: Looks, figure: Figure, cameras: Mapping[str, Pinhole], rng: np.random.Generator
) -> dict[str, Setup]:
    """Draw a take, a light and colours for all cameras, and a pose and an exposure for each."""

    def gain(most: float, *shape: int) -> Floats:
        return np.asarray(most ** rng.uniform(-1, 1, shape))

    take = looks.takes[int(rng.integers(len(looks.takes)))] if looks.takes else None
    usual = looks.light
    direction = np.array(usual.direction) / np.linalg.norm(usual.direction) + rng.normal(
        0, _LAMP, 3
    ) * [
        1,
        1,
        0,
    ]
    response = usual.response * gain(_RESPONSE, 4)
    light = Light(
        direction=tuple(direction / np.linalg.norm(direction)),
        response=tuple(response * sum(usual.response) / response.sum()),
        darkening=min(usual.darkening * float(gain(_RESPONSE)), 0.9),
        softness_m=min(usual.softness_m * float(gain(_SHARPNESS)), 0.2),
    )
    # Parts of one colour stay alike.
    kinds, which = np.unique(figure.part_colours, axis=0, return_inverse=True)
    shades = gain(_SHADE, len(kinds), 1)[which.ravel()]
    tints = rng.uniform(-_TINT, _TINT, kinds.shape)[which.ravel()]
    return {
        name: replace(
            setup,
            pinhole=_moved(name, setup.pinhole, looks, take, rng),
            light=light,
            colours=(setup.colours * shades + tints).clip(0, None),
            blur_px=setup.blur_px * float(gain(_SHARPNESS)),
            noise=setup.noise * float(gain(_SHARPNESS)),
            gains=tuple(gain(_EXPOSURE) * gain(_WHITE_BALANCE, 3)),
        )
        for name, setup in as_found(looks, figure, cameras, take).items()
    }


def _moved(
    name: str, pinhole: Pinhole, looks: Looks, take: Take | None, rng: np.random.Generator
) -> Pinhole:
    """Move a real camera to somewhere between its last place and the take's, and by its doubt."""
    last = looks.last_seen(name)
    if last is None or last.parent != pinhole.parent:
        return pinhole
    assert last.relative_sd
    assert last.focal_sd_px is not None
    assert last.focal_px
    bump: Floats = np.eye(4)
    if take and name in take.cameras and take.cameras[name].parent == last.parent:
        whole, share = (
            inverse(Pinhole.of(last).pose) @ Pinhole.of(take.cameras[name]).pose,
            rng.uniform(),
        )
        turn = Rotation.from_matrix(whole[:3, :3]).as_rotvec()
        bump = pose_of(turned(share * turn), share * whole[:3, 3])
    shift_m, turn = rng.standard_normal((2, 3)) * np.divide(last.relative_sd, np.sqrt(3))[:, None]
    across_px, down_px = np.multiply(
        pinhole.focal_px, rng.normal(1, last.focal_sd_px / last.focal_px[0])
    )
    pose = pinhole.pose @ bump @ pose_of(turned(turn), shift_m)
    return replace(pinhole, pose=pose, focal_px=(float(across_px), float(down_px)))
