"""Where a structure ends because the scan or the drawing did.

A rounded end tapers: its cross-section, extended outwards, vanishes within about one slice.
At a cut it would go on. That tells a cut from a tight crop, and finds cuts inside a larger grid.
"""

from dataclasses import dataclass

import numpy as np

from pancreasnav.geometry.rigid import unit
from pancreasnav.geometry.surface import Surface
from pancreasnav.geometry.voxels import Grid, Mask

_SIDES = (("left", "right"), ("back", "front"), ("bottom", "top"))
_TAPER_MM = 4.0


@dataclass(frozen=True, eq=False)
class Cut:
    """A plane through `point` facing `direction`, or with a `radius`, the wall of a cylinder along it."""

    point: np.ndarray
    direction: np.ndarray
    voxel_mm: float
    radius: float | None = None

    @property
    def side(self) -> str:
        if self.radius is not None:
            return "edge of the round field"
        axis = int(np.abs(self.direction).argmax())
        return _SIDES[axis][int(self.direction[axis] > 0)]

    def depth(self, points: np.ndarray) -> np.ndarray:
        """Millimetres from the cut, positive on the side that was seen."""
        offsets = points - self.point
        if self.radius is None:
            return -offsets @ self.direction
        return self.radius - np.linalg.norm(np.cross(offsets, self.direction), axis=-1)


def find_cuts(mask: Mask, field: Grid | None) -> list[Cut]:
    """The cuts of a cropped mask. `field` is the scan's grid, at whose edge less evidence is needed."""
    grid = mask.grid
    start = None if field is None else field.offset_of(grid)
    cuts = []
    for axis, profile in enumerate(mask.profiles):
        normal = np.linalg.inv(grid.affine)[axis, :3]
        thickness = 1 / float(np.linalg.norm(normal))
        for sign, end in ((-1, 0), (1, len(profile) - 1)):
            at_edge = (
                field is not None
                and start is not None
                and start[axis] + end == (0 if sign < 0 else field.shape[axis] - 1)
            )
            if _ends_abruptly(profile[::-sign] * grid.voxel_mm3 / thickness, thickness, bool(at_edge)):
                face = grid.to_patient(np.eye(3)[axis] * (end + sign / 2))
                cuts.append(Cut(face, sign * unit(normal), thickness))
    if field is not None and (wall := _round_field_cut(mask, field)):
        cuts.append(wall)
    return cuts


def has_flat_end(surface: Surface) -> bool:
    """Whether a mesh is worth searching for cuts: some end of it is flat, and not yet marked as one."""
    centres, normals = surface.triangle_centres, surface.triangle_normals
    at_end = (centres >= centres.max(axis=0) - 1.0) | (centres <= centres.min(axis=0) + 1.0)
    unmarked = surface.triangle_areas * ~surface.cut[surface.triangles[:, 0]]
    return bool((unmarked @ (at_end & (np.abs(normals) > 0.9998))).max() > 30.0)


def _ends_abruptly(areas: np.ndarray, thickness: float, at_edge: bool) -> bool:
    """Judge an end from its cross-sections in mm², outermost first."""
    if len(areas) == 1:
        return bool(areas[0] > 4 * thickness**2)
    inner = min(max(1, round(_TAPER_MM / thickness)), len(areas) // 2)
    taper = (areas[inner] - areas[0]) / (inner * thickness)
    missing_mm = areas[0] / max(taper, 1e-9)
    if at_edge:
        return bool(missing_mm > 1.3 * thickness + 1.0 and areas[0] > min(20.0, 0.5 * areas.max()))
    wide = areas[0] > 0.3 * areas.max() or areas[0] > 600.0
    return bool(missing_mm > 2.5 * thickness + 5.0 and wide and areas[0] > 30.0)


def _round_field_cut(mask: Mask, field: Grid) -> Cut | None:
    """A CBCT sees a cylinder round the middle of its slices."""
    grid = mask.grid
    axis = int(np.abs(grid.affine[2, :3] / grid.spacing).argmax())
    direction = unit(grid.affine[:3, axis])
    columns = mask.voxels.sum(axis=axis, dtype=np.int32, keepdims=True)
    offsets = grid.to_patient(np.argwhere(columns)) - field.centre
    radii = np.linalg.norm(np.cross(offsets, direction), axis=1)
    pixel_mm = float(np.delete(grid.spacing, axis).max())
    shell_mm = max(2.0, 1.5 * pixel_mm)
    shells = ((radii.max() - radii) / shell_mm).astype(int)
    areas = np.bincount(shells, columns[columns > 0]) * grid.voxel_mm3 / shell_mm
    if radii.max() < 60 or len(areas) < 4 or areas[0] < 300 or not _ends_abruptly(areas, shell_mm, False):
        return None
    return Cut(field.centre, direction, pixel_mm, float(radii.max()))
