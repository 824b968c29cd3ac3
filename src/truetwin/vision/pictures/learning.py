"""Learn the light, the colours, the blur and the noise from real frames."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import lsq_linear, minimize

from truetwin.core.arrays import Floats, Ints, Pixels
from truetwin.core.progress import Progress
from truetwin.vision.camera import Camera
from truetwin.vision.pictures.backgrounds import atlas, backdrop, usual_colour
from truetwin.vision.pictures.figure import Figure
from truetwin.vision.pictures.looks import CameraLooks, Light, Looks, Rgb, Take
from truetwin.vision.pictures.stage import TableDisc
from truetwin.vision.stills import Still

_SHADOW_STILLS = 8
_SHADOW_PX = 160  # the width at which shadows are compared
_LEAST_LIKENESS = 0.25  # Shadows that correlate less with the frames' dark patches were not found.
_DIFFUSE = Light(direction=(0, 0, 1), darkening=0.1, softness_m=0.04)  # which then stands in
_SAMPLES = 3000  # pixels of the model in each frame
_ENOUGH = 150  # of those, for a part to have a colour of its own
_CAMERAS_DIFFER = 0.25  # at most, in a colour. A larger difference is a model that is aside.
_TERMS, _COLOUR = slice(1, 7), slice(7, 10)  # of a row of `_samples`
_SIDE_ON = 0.6  # how far a top usually faces a camera
_BLURS_PX = np.array([0.3, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0])


@dataclass(frozen=True, eq=False)
class FilmedEpisode:
    """An episode whose frames are read when they are needed, since they are large."""

    name: str
    cameras: Mapping[str, Camera]
    stills: Callable[[], Sequence[Still]]


def learn_looks(
    episodes: Sequence[FilmedEpisode], figure: Figure, table: TableDisc, progress: Progress
) -> tuple[Looks, dict[str, Rgb]]:
    """Return the looks, and the colour of each thing that was seen, by its body's name."""
    takes, light = [], None
    samples: dict[str, list[Floats]] = {}
    measures: dict[str, list[tuple[float, float, float]]] = {}
    for done, episode in enumerate(episodes[::-1]):  # The last one's light is the likeliest next.
        progress("Taking the arm out of the frames", done / len(episodes))
        stills = episode.stills()
        by_camera = {name: [s for s in stills if s.camera == name] for name in episode.cameras}
        by_camera = {name: own for name, own in by_camera.items() if own}
        if not by_camera:
            continue
        fixed = {name: own for name, own in by_camera.items() if own[0].moment.pinhole.is_fixed}
        light = light or _lamp(list(fixed.values()))
        backdrops = {name: backdrop(own, light) for name, own in fixed.items()}
        moving = [still for still in stills if still.camera not in fixed]
        laid = atlas(
            moving, [(fixed[name][0], image) for name, image in backdrops.items()], light, table
        )
        takes.append(
            Take(episode.name, {n: episode.cameras[n] for n in by_camera}, backdrops, laid)
        )
        for name, own in by_camera.items():
            samples.setdefault(name, []).extend(_samples(still, light) for still in own[::2])
            noise = _noise(own, backdrops[name]) if name in fixed else np.nan
            measures.setdefault(name, []).append((own[0].image.shape[1], _blur_px(own[::3]), noise))

    if light is None:
        return Looks(table), {}
    pooled = {name: np.vstack(rows) for name, rows in samples.items()}
    light = _with_response(list(pooled.values()), light)
    colours = {name: _part_colours(rows, light, figure) for name, rows in pooled.items()}
    # The camera that sees a part largest sees least of what is behind it.
    usual = _part_colours(np.vstack(list(pooled.values())), light, figure)
    is_thing, bodies = (
        figure.part_bodies >= figure.first_thing,
        np.array(figure.body_names)[figure.part_bodies],
    )
    seen = np.flatnonzero(np.isfinite(usual[:, 0]))
    things = {str(bodies[k]): _rgb(usual[k].clip(0, 1)) for k in seen if is_thing[k]}
    noises = [noise for own in measures.values() for _, _, noise in own if np.isfinite(noise)]
    cameras = {}
    for name, found in colours.items():
        is_alike = np.abs(found - usual).max(axis=1, keepdims=True) < _CAMERAS_DIFFER
        shown = np.where(is_alike, found, usual)
        width_px, blur_px, noise = np.median(measures[name], axis=0)
        cameras[name] = CameraLooks(
            width_px=round(width_px),
            blur_px=round(blur_px, 2),
            noise=round(noise if np.isfinite(noise) else np.median(noises or [1.0]), 2),
            colours={figure.part_names[k]: _rgb(shown[k]) for k in seen if not is_thing[k]},
            tints={str(bodies[k]): _rgb(shown[k] - things[bodies[k]]) for k in seen if is_thing[k]},
        )
    return Looks(table, light, cameras, takes[::-1]), things


def _lamp(cameras: Sequence[Sequence[Still]]) -> Light:
    """Find the lamp whose shadows best match where fixed cameras' frames are darker than usual."""
    stills, darker, clear = [], [], []
    for own in cameras:
        usual = _small(cv2.cvtColor(backdrop(own, None, share=0.75), cv2.COLOR_RGB2GRAY))
        for still in own[:: max(len(own) * len(cameras) // _SHADOW_STILLS, 1)]:
            grey = _small(cv2.cvtColor(still.image, cv2.COLOR_RGB2GRAY))
            # Near the arm are cables, and what is dark anyway shows no shadow.
            clear.append((_small(still.room_px) > 0.015 * still.image.shape[1]) & (usual > 40))
            darker.append((1 - grey / np.maximum(usual, 1))[clear[-1]].clip(-0.2, 0.9))
            stills.append(still.moment.resized(usual.shape[::-1]))
    if not stills or len(observed := np.concatenate(darker)) < 100:
        return _DIFFUSE

    def light_of(values: Floats) -> tuple[Floats, float]:
        towards = np.array([*values[:2], 1.0])
        return towards / np.linalg.norm(towards), float(np.exp(values[2]).clip(0.001, 0.1))

    def shadows(values: Floats) -> Floats:
        shades = [m.shadow(m.from_sun(*light_of(values), texels=128)) for m in stills]
        return np.concatenate([shade[kept] for shade, kept in zip(shades, clear, strict=True)])

    def unlikeness(values: Floats) -> float:
        shade, dark = shadows(values), observed - observed.mean()
        return -float((shade * dark).mean() / (shade.std() * dark.std() + 1e-9))

    slopes = np.tan(np.radians([-55, -38, -20, 0, 20, 38, 55]))
    start = min(
        (np.array([*xy, np.log(0.015)]) for xy in itertools.product(slopes, slopes)), key=unlikeness
    )
    simplex = start + np.vstack([np.zeros(3), np.diag([0.15, 0.15, -0.7])])
    found = minimize(
        unlikeness, start, method="Nelder-Mead", options={"initial_simplex": simplex, "maxfev": 50}
    )
    if -found.fun < _LEAST_LIKENESS:
        return _DIFFUSE
    (direction, softness_m), shade = light_of(found.x), shadows(found.x)
    deep = shade > 0.8 * np.quantile(shade[shade > 0], 0.9)
    darkening = float(np.median(observed[deep] / shade[deep]).clip(0.05, 0.9))
    return Light(
        direction=_rgb(direction), darkening=round(darkening, 3), softness_m=round(softness_m, 4)
    )


def _small(picture: Floats | Pixels) -> Floats:
    size = _SHADOW_PX, max(round(_SHADOW_PX * picture.shape[0] / picture.shape[1]), 1)
    return np.asarray(cv2.resize(picture.astype(np.float32), size, interpolation=cv2.INTER_AREA))


def _samples(still: Still, light: Light) -> Floats:
    """Return rows of a part, 1, its normal, how it faces the camera and the sun, and its colour."""
    moment, kernel = still.moment, np.ones((3, 3), np.uint8)
    parts = moment.parts.astype(np.int16)
    inner = np.flatnonzero((parts >= 0) & (cv2.erode(parts, kernel) == cv2.dilate(parts, kernel)))
    inner = inner[:: len(inner) // _SAMPLES + 1]
    sun = moment.from_sun(np.array(light.direction), light.softness_m)
    terms = np.array([moment.light(sun, axis).reshape(-1, 3)[inner] for axis in np.eye(3).tolist()])
    columns = 2 * terms[:, :, 0].T - 1, terms[0, :, 1:], still.image.reshape(-1, 3)[inner] / 255
    return np.column_stack([parts.ravel()[inner], np.ones(len(inner)), *columns])


def _factors(light: Light) -> Floats:
    """Return what a sample's terms are multiplied with, to give the light on it."""
    always, glow, camera, sun = light.response
    return np.array([always + glow / 2, *np.multiply(light.glow, glow / 2), camera, sun])


def _with_response(cameras: Sequence[Floats], light: Light) -> Light:
    """Fit how shading varies within parts, whatever each one's colour."""
    groups = [rows[rows[:, 0] == part] for rows in cameras for part in np.unique(rows[:, 0])]
    groups = [rows for rows in groups if len(rows) >= _ENOUGH]
    top = np.array([1, 0, 0, 1, _SIDE_ON, light.direction[2]])
    for _ in range(6 if groups else 0):
        terms, greys = [], []
        for rows in groups:
            grey, lit = rows[:, _COLOUR].mean(axis=1), rows[:, _TERMS] @ _factors(light)
            colour = np.median(grey / lit)
            # Pixels that are far off show something else, where the model is a little off.
            weights = 1 / np.hypot(1, (grey - colour * lit) / 0.15)
            terms.append(rows[:, _TERMS] * (colour * weights)[:, None])
            greys.append(grey * weights)
        least = np.array([0, *[-np.inf] * 3, 0, 0])
        found = lsq_linear(np.vstack(terms), np.concatenate(greys), (least, np.inf)).x
        glow = max(float(np.linalg.norm(found[1:4])), 1e-6)
        response = np.array([max(found[0] - glow, 0.1 * found[0], 1e-3), 2 * glow, *found[4:]])
        light = light.model_copy(update={"glow": _rgb(found[1:4] / glow), "response": response})
        response = (response / (_factors(light) @ top)).clip(0, 10).round(4)
        light = light.model_copy(update={"response": tuple(response.tolist())})
    return light


def _part_colours(rows: Floats, light: Light, figure: Figure) -> Floats:
    """Return (parts, 3). One that hardly shows is like those of its own colour, or NaN."""
    parts: Ints = rows[:, 0].astype(int)
    colours = rows[:, _COLOUR] / (rows[:, _TERMS] @ _factors(light))[:, None]
    is_arm = figure.part_bodies < figure.first_thing
    found = np.full_like(figure.part_colours, np.nan)
    for part, rgb in enumerate(figure.part_colours):
        alike = np.flatnonzero(is_arm & is_arm[part] & (figure.part_colours == rgb).all(axis=1))
        for own, least in (
            (parts == part, _ENOUGH),
            (np.isin(parts, [part, *alike]), _ENOUGH // 5),
        ):
            if own.sum() >= least:
                if not is_arm[part]:  # A thing spends much of its time in the hand's shadow.
                    own = own & (colours.max(axis=1) >= np.median(colours[own].max(axis=1)))
                found[part] = usual_colour(colours[own])
                break
    return found


def _noise(stills: Sequence[Still], empty: Pixels) -> float:
    """Return the spread of what is fine in the frames' differences from the backdrop."""
    usual, spreads = cv2.cvtColor(empty, cv2.COLOR_RGB2GRAY).astype(np.float32), []
    slope = cv2.blur(np.hypot(*np.gradient(usual)), (5, 5))
    is_flat = (slope <= np.median(slope[usual >= min(10, usual.max())])) & (usual > 10)
    for still in stills[::3]:
        difference = cv2.cvtColor(still.image, cv2.COLOR_RGB2GRAY) - usual
        fine = (difference - cv2.GaussianBlur(difference, (0, 0), 2))[still.is_clear & is_flat]
        if len(fine):  # Edges flicker for other reasons, and so does what the model lacks.
            spreads.append(np.median(np.abs(fine)) / 0.6745)
    return float(np.median(spreads or [0]))


def _blur_px(stills: Sequence[Still]) -> float:
    """Return the blur that makes the model's outline as soft as the real edges near it."""

    def sharpness(grey: Floats, band: Floats) -> float:
        fine, coarse = (
            np.hypot(*np.gradient(own))[band > 0]
            for own in (grey, cv2.GaussianBlur(grey, (0, 0), 1.5))
        )
        strong = coarse >= np.quantile(coarse, 0.9)
        return float(fine[strong].sum() / (coarse[strong].sum() + 1e-9))

    blurs_px = []
    for still in stills:
        drawn = (still.moment.nearest >= 0).astype(np.float32)
        band = cv2.morphologyEx(drawn, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8))
        if band.any():
            ours = [sharpness(cv2.GaussianBlur(drawn, (0, 0), blur), band) for blur in _BLURS_PX]
            real = sharpness(cv2.cvtColor(still.image, cv2.COLOR_RGB2GRAY).astype(np.float32), band)
            blurs_px.append(np.interp(-real, -np.array(ours), _BLURS_PX))
    # Motion blurs some frames more.
    return float(np.quantile(blurs_px, 0.3)) if blurs_px else CameraLooks().blur_px


def _rgb(values: Floats) -> Rgb:
    red, green, blue = np.round(values, 3).tolist()
    return red, green, blue
