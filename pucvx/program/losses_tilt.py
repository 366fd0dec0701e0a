"""The tilt of a loss: the share of positives at which a row's best margin is zero."""

from ..data.arrays import Numbers

#: The tilt of a loss that treats both classes alike.
LEVEL = 0.5


def side_weight(z: Numbers, tilt: float) -> Numbers:
    """Return the factor on the loss's curvature: ``2·t`` left of zero, and else ``2·(1 − t)``."""
    return 2 * (1 - tilt) + (4 * tilt - 2) * (z < 0)


def tilted_share(share: Numbers, tilt: float) -> Numbers:
    """Return the share of positives at the margin where the level loss has this `share`."""
    return tilt + side_weight(share - LEVEL, tilt) * (share - LEVEL)


def level_share(share: float, tilt: float) -> float:
    """Undo `tilted_share`."""
    return LEVEL + (share - tilt) / side_weight(share - tilt, tilt)
