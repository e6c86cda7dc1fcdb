"""How well poses explain the clicks and the wall contact, and which way each should move to do better."""

from dataclasses import dataclass

import numpy as np

from pancreasnav.eus import twists
from pancreasnav.eus.atlas import Atlas
from pancreasnav.eus.clicks import Tries
from pancreasnav.eus.registration_settings import RegistrationSettings
from pancreasnav.eus.twists import cross, dot

_SLIDE_MM = 5.0  # how far past the end of its segmentation a structure may be clicked
BOUNDARY_MM = 40.0  # the length of boundary that a click is chosen from
_MISTAKE_MM2 = 10_000.0  # the sector's area, times the few names that a mistake may take
_CORRELATION_MM = 20.0
_VESSEL_CLICK_MM = 0.7
_WIDTH_SHARE = 0.45  # of a vessel's radius: the σ of a click about its axis
_LEAST_CROSSING = 0.3
_LOOSE_SHARE, _LOOSE_WIDTH = 0.05, 3.0  # the wall is sometimes pushed or distended
_BEAM_COSINE, _BEAM_SLACK = 0.62, 0.26
_TURN_RADIANS, _SHIFT_MM = 0.35, 12.0  # the reach within which a linearisation is believed
_VALUES_AT_ONCE = 24_000  # stays in the processor's cache


@dataclass(frozen=True, eq=False)
class Match:
    """Each row of evidence against its structure's nearest sample, as (..., tries, rows, poses).

    `trust` is the chance that a click is no mistake. `log_density` is (tries, poses).
    """

    axes: np.ndarray
    offsets: np.ndarray
    directions: np.ndarray
    precisions: np.ndarray
    trust: np.ndarray
    beam_excess: np.ndarray
    log_density: np.ndarray
    across: np.ndarray
    radii: np.ndarray
    densities: np.ndarray

    @property
    def distances(self) -> np.ndarray:
        """Millimetres from the structure, without the sideways step to the nearest of its samples."""
        slide = np.sqrt(np.maximum(dot(self.offsets, self.offsets) - self.across, 0))
        return np.sqrt(np.maximum(self.across, 0) + np.square(np.maximum(slide - _SLIDE_MM, 0)))


class Likelihood:
    """The evidence of some tries, as rows: first the transducer of each frame on the wall, then each click.

    Poses are (7, tries, n), as in `twists`, and take each try's own axes to the atlas's.
    """

    def __init__(self, atlas: Atlas, tries: Tries, settings: RegistrationSettings) -> None:
        self.atlas, self.tries, self.settings = atlas, tries, settings
        self.contacts = tries.frame_poses.shape[1] if settings.wall_contact and atlas.wall is not None else 0
        touching = tries.frame_poses[:, : self.contacts]
        each_try = np.zeros((len(tries.rows), 1), int)
        frames = np.hstack([each_try + np.arange(self.contacts), tries.frames])
        self.points = np.hstack([touching[..., :3, 3], tries.points]).astype(np.float32)
        self.structures = np.hstack([each_try + np.full(self.contacts, atlas.wall, int), tries.structures])
        self.variances = _column(self._variances(tries, frames, settings))
        self._beams = touching[..., :3, 1].astype(np.float32)
        self._normals = np.take_along_axis(tries.frame_poses[..., :3, 2], frames[..., None], 1).astype("f4")
        kinds = atlas.kinds[self.structures]
        self._is_solid = _column(np.isin(kinds, ("vessel", "point")))
        self._sign = 1 - 2 * self._is_solid
        self._is_tube = _column(kinds == "vessel")
        self._floor = settings.mistake_rate / _MISTAKE_MM2 / (1 - settings.mistake_rate) + 1e-30
        self._reach = _column(np.square(0.5 + np.linalg.norm(self.points, axis=-1) / 60))
        self._arms = np.moveaxis(self.points, -1, 0)[..., None]

    def log_density(self, poses: np.ndarray, blur_mm: float = 0.0) -> np.ndarray:
        return np.hstack([self.match(some, blur_mm).log_density for some in self._in_parts(poses)])

    def match(self, poses: np.ndarray, blur_mm: float = 0.0) -> Match:
        """`blur_mm` widens every tolerance, for a search that is still far off."""
        axes = twists.axes(poses)
        turn = axes.transpose(1, 2, 0, 3)
        offsets = self.points @ turn + poses[4:, :, None]
        grids = self.atlas.grids
        nearest = grids.samples.take(grids.nearest(self.structures[..., None], offsets), axis=1, mode="clip")
        offsets -= nearest[:3]
        directions = nearest[3:6]
        variances = self.variances + blur_mm**2 * self._reach + np.square(_WIDTH_SHARE * nearest[6])
        precisions = 1 / variances
        whole = dot(offsets, offsets)
        across = self._is_solid * whole + self._sign * np.square(dot(offsets, directions))
        misfit = across * precisions + (whole - across) / (_SLIDE_MM**2 + 4 * blur_mm**2)
        density = np.exp(-0.5 * np.minimum(misfit, 120))

        wall = np.s_[:, : self.contacts]
        tilt = np.square(dot(directions, self._normals @ turn))
        crossing = np.sqrt(1 + _LEAST_CROSSING**2 - self._is_tube - self._sign * tilt)
        spread = np.sqrt(precisions / (2 * np.pi))
        peak = crossing * spread * (self._is_solid * spread + (1 - self._is_solid) / BOUNDARY_MM)
        peak[wall] = 1
        density *= peak
        total = density + self._floor
        loose = _LOOSE_SHARE / _LOOSE_WIDTH * np.exp(np.minimum(misfit[wall], 600) / (-2 * _LOOSE_WIDTH**2))
        total[wall] = density[wall] + loose
        trust = density / total
        trust[wall] += loose / total[wall] / _LOOSE_WIDTH**2

        cosines = dot(directions[:, :, : self.contacts], self._beams @ turn)
        beam_excess = np.minimum(cosines - _BEAM_COSINE, 0) / (_BEAM_SLACK + blur_mm / 40)
        log_density = np.log(total).sum(axis=1) - 0.5 * np.square(beam_excess).sum(axis=1)
        return Match(
            axes, offsets, directions, precisions, trust, beam_excess, log_density, across, nearest[6], total
        )

    def linearise(self, poses: np.ndarray, blur_mm: float = 0.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log density, its gradient (6, ...) and its Gauss–Newton information (6, 6, ...) in twists."""
        parts = [self._linearise(self.match(some, blur_mm)) for some in self._in_parts(poses)]
        log_density, gradient, information = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        return log_density, gradient, information

    def _linearise(self, match: Match) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        offsets, directions = (
            np.einsum("adbn,dbkn->abkn", match.axes, vectors) for vectors in (match.offsets, match.directions)
        )
        # A surface holds a click along its normal; a tube holds it in every direction but its own.
        weights = match.trust * match.precisions
        along, all_round = weights * self._sign, weights * self._is_solid
        slopes = np.concatenate([cross(self._arms, directions), directions])
        information = np.einsum("ibkn,jbkn->ijbn", slopes * along, slopes)
        information += (self._point_information @ all_round).transpose(1, 0, 2).reshape(information.shape)
        pulls = all_round * offsets + along * dot(offsets, directions) * directions
        gradient = -np.concatenate([cross(self._arms, pulls), pulls]).sum(axis=2)

        beams = np.moveaxis(self._beams, -1, 0)[..., None]
        tips = cross(beams, directions[:, :, : self.contacts]) * (match.beam_excess < 0) / _BEAM_SLACK
        information[:3, :3] += np.einsum("ibkn,jbkn->ijbn", tips, tips)
        gradient[:3] -= (tips * match.beam_excess).sum(axis=2)
        for axis in range(6):
            information[axis, axis] += (_TURN_RADIANS if axis < 3 else _SHIFT_MM) ** -2
        return match.log_density, gradient, information

    @property
    def _point_information(self) -> np.ndarray:
        """What each row would tell (tries, 36, rows) if it were held in all three directions."""
        if not hasattr(self, "_cached"):
            units = np.broadcast_to(np.eye(3, dtype=np.float32), (*self.points.shape, 3))
            slopes = np.concatenate([np.cross(self.points[:, :, None], units), units], axis=-1)
            self._cached = (slopes.mT @ slopes).reshape(*self.structures.shape, 36).mT.copy()
        return self._cached

    def _in_parts(self, poses: np.ndarray) -> list[np.ndarray]:
        step = max(64, _VALUES_AT_ONCE // self.structures.size)
        return [poses[..., start : start + step] for start in range(0, poses.shape[-1], step)]

    def _variances(self, tries: Tries, frames: np.ndarray, settings: RegistrationSettings) -> np.ndarray:
        """Rows that share an error each carry it as often as it is shared, so that together they carry it once."""
        is_solid = np.isin(self.atlas.kinds[self.structures], ("vessel", "point"))
        own = np.square(np.where(is_solid, _VESSEL_CLICK_MM / 2, 1.0) * settings.click_mm)
        own[:, : self.contacts] = settings.contact_mm**2
        gaps = np.square(self.points[:, :, None] - self.points[:, None]).sum(axis=-1)
        alike = self.structures[:, :, None] == self.structures[:, None]
        neighbours = (alike * np.exp(-gaps / (2 * _CORRELATION_MM**2))).sum(axis=-1)
        origins = np.take_along_axis(tries.frame_poses[..., :3, 3], frames[..., None], axis=1)
        arms = np.square(self.points - origins).sum(axis=-1)
        tracking = settings.tracking_mm**2 + np.radians(settings.tracking_degrees) ** 2 * arms
        companions = (frames[:, :, None] == frames[:, None]).sum(axis=-1) * (frames > 0)
        return own + settings.tissue_motion_mm**2 * neighbours + tracking * companions


def _column(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)[..., None]
