"""The look-up tables of each structure, built on first use and kept for as long as the structure lives."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from pancreasnav.anatomy import Anatomy, Structure
from pancreasnav.eus.naming import missing_wall, resolve, walls_of
from pancreasnav.eus.registration.nearest import NearestGrid, nearest_grid, own_frame, samples_of
from pancreasnav.eus.registration.unlabelled import UnlabelledLumen, solids, unlabelled_lumen
from pancreasnav.geometry import Mask


class Tables:
    """What has been built in the own frame of one structure, usually the stomach."""

    def __init__(
        self,
        frame: np.ndarray,
        grids: dict | None = None,
        insides: dict | None = None,
        lumen: tuple[list[Structure], UnlabelledLumen] | None = None,
    ) -> None:
        self.frame, self._lumen = frame, lumen
        self._grids: WeakKeyDictionary[Structure, dict[tuple, NearestGrid]] = WeakKeyDictionary(grids or {})
        self._insides: WeakKeyDictionary[Structure, np.ndarray] = WeakKeyDictionary(insides or {})

    def __reduce__(self) -> tuple:
        return Tables, (self.frame, dict(self._grids), dict(self._insides), self._lumen)

    def grid(
        self, parts: Sequence[Structure], finest_mm: float = 2.0, most_cells: int = 250_000
    ) -> NearestGrid:
        """One grid for these structures together. Any but the last must be the frame's owner."""
        known = self._grids.setdefault(parts[-1], {})
        key = (len(parts), finest_mm, most_cells)
        if key not in known:
            samples = np.vstack([samples_of(part) for part in parts])
            known[key] = nearest_grid(samples, self.frame, finest_mm, most_cells)
        return known[key]

    def inside(self, structure: Structure) -> np.ndarray:
        """Which cells of the structure's grid it fills."""
        if structure not in self._insides:
            voxels = self.grid([structure]).voxels(self.frame)
            source = structure.mask if isinstance(structure.source, Mask) else structure.mask_on(voxels)
            self._insides[structure] = source.on(voxels).voxels.ravel()
        return self._insides[structure]

    def lumen(self, anatomy: Anatomy) -> UnlabelledLumen | None:
        """Where the wall that is not segmented can lie, if one is not."""
        if not missing_wall(anatomy):
            return None
        # To hold on to the owner would keep these tables alive for ever.
        owner = _owner(anatomy, ())
        others = [structure for structure in solids(anatomy) if structure is not owner]
        if self._lumen is None or self._lumen[0] != others:
            self._lumen = others, unlabelled_lumen(anatomy, self.frame)
        return self._lumen[1]


_TABLES: WeakKeyDictionary[Structure, Tables] = WeakKeyDictionary()


def tables_for(anatomy: Anatomy, structures: Sequence[Structure]) -> Tables:
    owner = _owner(anatomy, structures)
    if owner not in _TABLES:
        _TABLES[owner] = Tables(own_frame(owner))
    return _TABLES[owner]


class Preparation:
    """An `anatomy` with its tables. Unpickled in another process, it has them there too."""

    def __init__(self, anatomy: Anatomy, owner: Structure, tables: Tables) -> None:
        self.anatomy, self._owner = anatomy, owner
        _TABLES[owner] = tables

    def __reduce__(self) -> tuple:
        return Preparation, (self.anatomy, self._owner, _TABLES[self._owner])


def prepare(anatomy: Anatomy, names: Iterable[str] | None = None) -> Preparation:
    """Build now what the first registration would: for these structures, or for all known landmarks."""
    if names is None:
        names = [name for name in anatomy if anatomy[name].kind != "other"] or anatomy
    structures = [resolve(anatomy, name) for name in names]
    tables, walls = tables_for(anatomy, structures), walls_of(anatomy)
    for structure in (*structures, *walls):
        tables.inside(structure)
    if walls:
        tables.grid(walls)
    tables.lumen(anatomy)
    return Preparation(anatomy, _owner(anatomy, structures), tables)


def _owner(anatomy: Anatomy, structures: Sequence[Structure]) -> Structure:
    """The wall or, without one, the first of the structures in use."""
    return (walls_of(anatomy) or sorted(structures, key=lambda structure: structure.name))[0]
