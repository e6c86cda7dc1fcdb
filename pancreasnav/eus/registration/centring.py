"""The evidence in where on its structure each click lies.

The rule is to click the middle of what is seen: of a vessel's lumen, or of an organ's visible boundary. So
each pose's view is cut coarsely, and poses that put the clicks there are favoured. That the user keeps to the
rule is only one hypothesis; the other is that clicks fall anywhere on their structures.
"""

from typing import NamedTuple

import numpy as np

from pancreasnav.eus.registration.likelihood import BOUNDARY_MM, Likelihood, Match
from pancreasnav.eus.registration.sector_lattice import Lattice, sector_lattice
from pancreasnav.eus.registration.tolerances import Rows, alike
from pancreasnav.eus.registration.twists import dot

_MIDDLE_MM = 3.5  # how softly the boundary's point nearest to its mean is chosen
_SHORTEST_MM = 1.5
_ODD_SHARE = 0.2  # of the clicks of one who keeps to the rule, as when a structure shows in several pieces
_PIECE_MM = 22.0
_OVERSHOOT_MM = 6.0  # a click further outside the sector shows that the sector is another
_POSES_AT_ONCE = 256


class _Cuts(NamedTuple):
    """Some clicks (c, 2), with what every pose of their tries would show of their structures (c, ..., poses).

    `at` picks them out of a `Match`, and `directions` are their structures' directions within the image.
    """

    at: tuple[np.ndarray, np.ndarray]
    clicks: np.ndarray
    inside: np.ndarray
    directions: np.ndarray
    variances: np.ndarray


def centring_weights(likelihood: Likelihood, poses: np.ndarray) -> np.ndarray:
    """How much likelier (tries, n) each pose makes the clicks than the likelihood alone says."""
    settings, rows = likelihood.settings, likelihood.rows
    lattice = sector_lattice(settings.sector_degrees, settings.depth_mm)
    clicks = np.einsum("bkd,bkda->bka", rows.points - rows.planes[..., 3], rows.planes[..., :2])
    within = settings.beyond_sector(clicks) <= _OVERSHOOT_MM
    judged = _can_be_central(rows, clicks) & within.all(axis=1, keepdims=True)
    is_vessel = rows.kinds == "vessel"
    match = likelihood.match(poses)
    log_ratios = np.zeros(poses.shape[1:])
    step = max(1, _POSES_AT_ONCE // poses.shape[2])
    for ratios_of, chosen in ((_lumen_ratios, is_vessel), (_boundary_ratios, ~is_vessel)):
        tries, columns = np.nonzero(judged & chosen)
        logs = np.empty((len(tries), poses.shape[2]))
        for start in range(0, len(tries), step):
            at = tries[start : start + step], columns[start : start + step]
            ratios = ratios_of(_cut(likelihood, lattice, poses, match, at, clicks[at]), lattice, match)
            logs[start : start + step] = np.log(_ODD_SHARE + (1 - _ODD_SHARE) * ratios)
        log_ratios += (np.arange(len(log_ratios))[:, None] == tries) @ logs
    return 1 - settings.centring + settings.centring * np.exp(np.minimum(log_ratios, 500))


def _cut(
    likelihood: Likelihood,
    lattice: Lattice,
    poses: np.ndarray,
    match: Match,
    at: tuple[np.ndarray, np.ndarray],
    clicks: np.ndarray,
) -> _Cuts:
    atlas, rows = likelihood.atlas, likelihood.rows
    # Each image's x, y and origin in the atlas: (3 components, clicks, 3, poses).
    images = rows.planes[at][..., [0, 1, 3]].mT @ match.axes[:, :, at[0]].transpose(1, 2, 0, 3)
    images[:, :, 2] += poses[4:, at[0]]
    cells = atlas.grids.cells_on_planes(rows.structures[at], images, lattice.points)
    directions = np.einsum("dcan,dcn->can", images[:, :, :2], match.directions[:, *at])
    return _Cuts(at, clicks, atlas.inside.take(cells, mode="clip"), directions, likelihood.variances[at])


def _lumen_ratios(cuts: _Cuts, lattice: Lattice, match: Match) -> np.ndarray:
    """A click about the visible lumen's centroid, against one about the vessel's axis."""
    offsets = lattice.points.T - cuts.clicks[..., None]
    squares = np.square(offsets).sum(axis=1, keepdims=True)
    moments = np.hstack([np.ones_like(squares), offsets, squares]) * lattice.areas * (squares < _PIECE_MM**2)
    sums = (moments @ cuts.inside.astype(np.float32)).swapaxes(0, 1)
    across, along, square = sums[1:] / (sums[0] + 1e-6)
    miss = across * across + along * along
    # For an ellipse, 2/9 of its second moment is about the paper's variance, ((width + height) / 12)².
    variances = cuts.variances + 2 / 9 * (square - miss) + lattice.step_mm**2 / 16
    density = (sums[0] > 0) * np.exp(-0.5 * miss / variances) / (2 * np.pi * variances)
    ratios = density / match.densities[cuts.at] + 1 - match.trust[cuts.at]
    return np.where(match.radii[cuts.at] > 0.8 * lattice.step_mm, ratios, 1)  # a thinner one slips through


def _boundary_ratios(cuts: _Cuts, lattice: Lattice, match: Match) -> np.ndarray:
    """A click on the visible boundary near to its mean, against one anywhere along it."""
    first, second = (cuts.inside.take(ends, axis=1) for ends in lattice.edges.T)
    crossed = (first ^ second).astype(np.float32)
    middles = np.column_stack([lattice.middles, np.ones_like(lattice.middles[:, 0])])
    sums = middles.T @ crossed
    mean = sums[:, :2] / (sums[:, 2:] + 1e-6)
    squared_length = np.square(lattice.middles).sum(axis=1)
    exponents = np.column_stack([2 * lattice.middles, -middles[:, 2], -squared_length]) / (2 * _MIDDLE_MM**2)
    closeness = exponents @ np.hstack(
        [mean, np.square(mean).sum(1, keepdims=True), np.ones_like(mean[:, :1])]
    )
    np.exp(closeness.clip(-60, 0, out=closeness), out=closeness)
    length = np.einsum("cen,cen->cn", closeness, crossed) * lattice.crossing_mm

    height = dot(match.directions[:, *cuts.at], match.offsets[:, *cuts.at])
    steps = height / (np.square(cuts.directions).sum(axis=1) + 0.1)
    foot = cuts.clicks[..., None] - cuts.directions * steps[:, None]
    own = np.exp(np.maximum(-np.square(foot - mean).sum(axis=1) / (2 * _MIDDLE_MM**2), -60))
    density = (sums[:, 2] > 0) * own / (length + own * _SHORTEST_MM)
    return 1 + match.trust[cuts.at] * (density * BOUNDARY_MM - 1)


def _can_be_central(rows: Rows, clicks: np.ndarray) -> np.ndarray:
    """Whether each row is a click, and the only one in its frame on its organ or its piece of a vessel."""
    is_click = np.arange(clicks.shape[1]) >= rows.contacts
    apart = np.linalg.norm(clicks[:, :, None] - clicks[:, None], axis=-1) > _PIECE_MM
    together = alike(rows.frames) & alike(rows.structures) & ~(apart & (rows.kinds == "vessel")[..., None])
    return is_click & (rows.kinds != "point") & ((together & is_click).sum(axis=-1) == 1)
