"""The cameras' pictures of an episode as it runs."""

import numpy as np

from truetwin.core.arrays import Floats, Pixels
from truetwin.tasks.environment.dealer import Deal, Dealer
from truetwin.tasks.filming.studio import draw_between
from truetwin.vision.pictures.painter import Painter
from truetwin.vision.pictures.variety import Setup


class Viewfinder:
    """Add each frame's state to `qpos`. No picture depends on which others were asked for."""

    def __init__(self, dealer: Dealer, deal: Deal) -> None:
        self._dealer, self._deal = dealer, deal
        self._painters: dict[str | None, tuple[Painter, float]] = {}
        self.qpos: list[Floats] = []

    def picture(self, camera: str | None, frame: int | None = None) -> Pixels:
        """Return what a camera delivers with a frame, by default the last. None is the overview."""
        dealer, key = self._dealer, self._deal.key
        if not self._painters:
            self._data, self._table = dealer.studio.laid(self._deal.arrangement)
        if camera not in self._painters:
            setup: Setup = dealer.overview if camera is None else dealer.setups(self._deal)[camera]
            rng = np.random.default_rng([key, *setup.name.encode()])
            late = 0.0 if camera is None else setup.pinhole.late_s / dealer.scene.period_s
            self._painters[camera] = Painter(dealer.studio.figure, setup, self._table, rng), late
        painter, late = self._painters[camera]
        frame = len(self.qpos) - 1 if frame is None else frame
        painter.rng = np.random.default_rng([key, frame])
        return draw_between(painter, self._data, self.qpos[: frame + 1], frame - late)
