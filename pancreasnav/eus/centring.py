"""The evidence in where on its structure each click lies.

People tend to click the middle of what they see: of a vessel's lumen, or of an organ's visible boundary.
So each pose's view is cut coarsely, and poses that put the clicks there are favoured. It is only ever one
hypothesis beside the other, that a click may be anywhere on its structure, and the clicks weigh the two.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import Delaunay

from pancreasnav.eus.likelihood import BOUNDARY_MM, Likelihood, Match
from pancreasnav.eus.twists import dot
from pancreasnav.geometry import Surface

_RINGS = 11
_MIDDLE_MM = 3.5  # how softly the boundary point nearest to the boundary's mean is chosen
_ODD_SHARE = 0.2  # of the clicks of someone who keeps to the rule: a structure may show in several pieces
_PIECE_MM = 22.0
_OVERSHOOT_MM = 6.0  # a click further outside the sector shows that the sector is another
_POSES_AT_ONCE = 256


class _Lattice(NamedTuple):
    """A sector as points (n, 2) with their areas, and the edges between them with their middles."""

    points: np.ndarray
    areas: np.ndarray
    edges: np.ndarray
    middles: np.ndarray
    step_mm: float


def centring_weights(likelihood: Likelihood, poses: np.ndarray) -> np.ndarray:
    """How much likelier (tries, n) each pose makes the clicks than the likelihood alone says."""
    settings, tries = likelihood.settings, likelihood.tries
    lattice = _lattice(settings.sector_degrees, settings.depth_mm)
    planes = np.take_along_axis(tries.frame_poses, tries.frames[..., None, None], axis=1)[..., :3, :]
    clicks = np.einsum("bkd,bkda->bka", tries.points - planes[..., 3], planes[..., :2]).astype(np.float32)
    is_vessel = likelihood.atlas.kinds[tries.structures] == "vessel"
    judged = _alone(tries.frames, tries.structures, clicks, is_vessel)
    judged &= likelihood.atlas.kinds[tries.structures] != "point"
    judged &= _within(clicks, settings.sector_degrees, settings.depth_mm).all(axis=1, keepdims=True)

    match = likelihood.match(poses)
    log_ratios = np.zeros(poses.shape[1:])
    step = max(1, _POSES_AT_ONCE // poses.shape[2])
    for ratios_of, chosen in ((_lumen_ratios, is_vessel), (_boundary_ratios, ~is_vessel)):
        pairs = np.argwhere(judged & chosen)
        for start in range(0, len(pairs), step):
            some, columns = pairs[start : start + step].T
            plane = planes[some, columns].astype(np.float32)
            view = _View(likelihood, match, poses, some, columns, plane, clicks[some, columns], lattice)
            np.add.at(log_ratios, some, np.log(_ODD_SHARE + (1 - _ODD_SHARE) * ratios_of(view)))
    return 1 - settings.centring + settings.centring * np.exp(np.minimum(log_ratios, 50))


class _View:
    """Some clicks, each with what all poses of its try would show of its structure, as (clicks, ..., poses)."""

    def __init__(self, likelihood, match, poses, some, columns, plane, clicks, lattice) -> None:
        rows = columns + likelihood.contacts
        self.lattice, self.clicks = lattice, clicks
        frame = plane.mT @ match.axes[:, :, some].transpose(1, 2, 0, 3)
        frame[:, :, 3] += poses[4:, some]
        structures = likelihood.structures[some, rows][:, None, None]
        points = np.column_stack([lattice.points, np.zeros_like(lattice.areas), np.ones_like(lattice.areas)])
        self.inside = likelihood.atlas.inside.take(
            likelihood.atlas.grids.cells_of(structures, points @ frame), mode="clip"
        )
        directions = match.directions[:, some, rows]
        self.directions = np.einsum("dcan,dcn->can", frame[:, :, :2], directions)
        self.along = dot(directions, match.offsets[:, some, rows])
        self.radii, self.trust, self.densities = (
            v[some, rows] for v in (match.radii, match.trust, match.densities)
        )
        self.variances = likelihood.variances[some, rows]


def _lumen_ratios(view: _View) -> np.ndarray:
    offsets = view.lattice.points.T - view.clicks[..., None]
    squares = np.square(offsets).sum(axis=1, keepdims=True)
    moments = np.hstack([np.ones_like(squares), offsets, squares]) * (
        view.lattice.areas * (squares < _PIECE_MM**2)
    )
    area, *sums = (moments @ view.inside.astype(np.float32)).swapaxes(0, 1)
    across, along, square = np.array(sums) / (area + 1e-6)
    miss = across * across + along * along
    variances = view.variances + 2 / 9 * (square - miss) + view.lattice.step_mm**2 / 16
    density = (area > 0) * np.exp(-0.5 * miss / variances) / (2 * np.pi * variances)
    ratios = density / view.densities + 1 - view.trust
    return np.where(view.radii > 0.8 * view.lattice.step_mm, ratios, 1)


def _boundary_ratios(view: _View) -> np.ndarray:
    first, second = view.lattice.edges.T
    crossed = (view.inside.take(first, axis=1) ^ view.inside.take(second, axis=1)).astype(np.float32)
    middles = view.lattice.middles
    count = crossed.sum(axis=1, keepdims=True)
    mean = middles.T @ crossed / (count + 1e-6)
    left = np.column_stack([2 * middles, -np.square(middles).sum(axis=1), -np.ones(len(middles), "f4")]) / (
        2 * _MIDDLE_MM**2
    )
    right = np.hstack([mean, np.ones_like(count), np.square(mean).sum(axis=1, keepdims=True)])
    closeness = left @ right
    np.exp(closeness.clip(-60, 0, out=closeness), out=closeness)
    length = np.einsum("cen,cen->cn", closeness, crossed) * view.lattice.step_mm / 2.2
    steepness = np.square(view.directions).sum(axis=1) + 0.1
    foot = view.clicks[..., None] - view.directions * (view.along / steepness)[:, None]
    own = np.exp(np.maximum(-np.square(foot - mean).sum(axis=1) / (2 * _MIDDLE_MM**2), -60))
    density = own / (length + own * CAP + 1e-30) * (count[:, 0] > 0)
    return view.trust * density * BOUNDARY_MM + 1 - view.trust


CAP = 1.5


def _alone(
    frames: np.ndarray, structures: np.ndarray, clicks: np.ndarray, is_vessel: np.ndarray
) -> np.ndarray:
    """Whether each click is the only one on its organ, or on its piece of a vessel. Several cannot all be central."""
    alike = (frames[:, :, None] == frames[:, None]) & (structures[:, :, None] == structures[:, None])
    apart = np.linalg.norm(clicks[:, :, None] - clicks[:, None], axis=-1) > _PIECE_MM
    return (alike & ~(apart & is_vessel[..., None])).sum(axis=-1) == 1


def _within(clicks: np.ndarray, degrees: float, depth_mm: float) -> np.ndarray:
    depths = np.linalg.norm(clicks, axis=-1)
    beside = np.abs(np.arctan2(clicks[..., 0], clicks[..., 1])) - np.radians(degrees) / 2
    return np.maximum(depths - depth_mm, depths * beside) <= _OVERSHOOT_MM


@lru_cache(maxsize=8)
def _lattice(degrees: float, depth_mm: float) -> _Lattice:
    angle, step = np.radians(degrees), depth_mm / _RINGS
    radii = np.linspace(0.2 * step, depth_mm - 0.2 * step, _RINGS + 1)
    rings = [
        radius
        * np.exp(
            1j * np.linspace(-0.5, 0.5, round(angle * radius / step) + 1) * (angle - 0.4 * step / radius)
        )
        for radius in radii
    ]
    points = np.concatenate(rings)
    points = np.column_stack([points.imag, points.real])
    mesh = Surface(np.pad(points, ((0, 0), (0, 1))), Delaunay(points).simplices)
    ends = points[mesh.edges]
    short = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) < 1.7 * step
    single = np.float32
    return _Lattice(
        points.astype(single),
        mesh.vertex_areas.astype(single),
        mesh.edges[short],
        ends[short].mean(axis=1).astype(single),
        step,
    )
