"""An anatomy made ready for registration. What is prepared is kept for as long as its structures live."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial.transform import Rotation

from pancreasnav.anatomy import Anatomy, Structure
from pancreasnav.eus.naming import resolve, walls_of
from pancreasnav.eus.nearest import (
    NearestGrid,
    NearestGrids,
    most_central,
    nearest_grid,
    own_frame,
    samples_of,
)
from pancreasnav.geometry import Mask
from pancreasnav.geometry.rigid import perpendiculars, unit

_SITE_MM = 6.0


class Prepared:
    """What has been built in the own frame of one structure, usually the stomach."""

    def __init__(self, owner: Structure) -> None:
        self.frame = own_frame(owner)
        self._grids: WeakKeyDictionary[Structure, dict[tuple, NearestGrid]] = WeakKeyDictionary()
        self._insides: WeakKeyDictionary[Structure, np.ndarray] = WeakKeyDictionary()

    def grid(
        self, parts: Sequence[Structure], finest_mm: float = 2.0, most_cells: int = 250_000
    ) -> NearestGrid:
        """One grid for these structures together. Any but the last must be the frame's owner."""
        known = self._grids.setdefault(parts[-1], {})
        key = (len(parts), finest_mm, most_cells)
        if key not in known:
            samples = np.vstack([samples_of(part, 2 * finest_mm) for part in parts])
            known[key] = nearest_grid(samples, self.frame, finest_mm, most_cells)
        return known[key]

    def inside(self, structure: Structure) -> np.ndarray:
        """Which cells of the structure's grid it fills."""
        if structure not in self._insides:
            voxels = self.grid([structure]).voxels(self.frame)
            source = structure.mask if isinstance(structure.source, Mask) else structure.mask_on(voxels)
            self._insides[structure] = source.on(voxels).voxels.ravel()
        return self._insides[structure]


_PREPARED: WeakKeyDictionary[Structure, Prepared] = WeakKeyDictionary()


def prepared_for(anatomy: Anatomy, structures: Sequence[Structure]) -> Prepared:
    owner = (walls_of(anatomy) or sorted(structures, key=lambda structure: structure.name))[0]
    if owner not in _PREPARED:
        _PREPARED[owner] = Prepared(owner)
    return _PREPARED[owner]


class Atlas:
    """The named structures and the wall, as plain arrays in the axes of `frame`.

    The wall is structure number `wall`, or None if none is segmented. `sites` (7, n) are poses that look
    straight out of it, and `site_distances` how far each named structure is from each.
    """

    def __init__(self, anatomy: Anatomy, names: Iterable[str], station: str | None = None) -> None:
        self.names = tuple(names)
        structures = [resolve(anatomy, name) for name in self.names]
        walls = walls_of(anatomy, station)
        groups = [[structure] for structure in structures] + ([walls] if walls else [])
        prepared = prepared_for(anatomy, structures)
        self.frame = prepared.frame
        self.grids = NearestGrids([prepared.grid(group) for group in groups])
        self.inside = np.concatenate([prepared.inside(structure) for structure in structures])
        self.kinds = np.array([group[0].kind for group in groups])
        self.wall = len(structures) if walls else None
        if self.wall is not None:
            self.sites = _sites(self.grids.samples[:, self.grids.firsts[self.wall] :])
            self.site_distances = np.array([self._distances(number) for number in range(len(groups))])

    def _distances(self, structure: int) -> np.ndarray:
        positions = self.sites[4:]
        nearest = self.grids.samples[:, self.grids.nearest(np.array([structure]), positions)]
        return np.linalg.norm(positions - nearest[:3], axis=0) - nearest[6] / 2


def _sites(wall: np.ndarray) -> np.ndarray:
    chosen = wall[:, most_central(wall[:3].T / _SITE_MM)[1]].astype(float)
    normals = unit(chosen[3:6].T + 1e-9)
    up, across = perpendiculars(normals)
    turns = Rotation.from_matrix(np.stack([across, normals, up], axis=-1), assume_valid=True)
    return np.vstack([turns.as_quat(canonical=True, scalar_first=True).T, chosen[:3]]).astype(np.float32)
