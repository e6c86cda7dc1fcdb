"""A folder with one mask or mesh for each structure."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from pancreasnav.anatomy import Segment
from pancreasnav.anatomy.names import role_of
from pancreasnav.errors import InputError
from pancreasnav.io.contents import Contents
from pancreasnav.io.files import LPS_TO_RAS, MOST_STRUCTURES
from pancreasnav.io.voxels.labelmap import UnnamedLabelsError, read_voxel_file, structure_name
from pancreasnav.io.voxels.labels import LabelTable
from pancreasnav.io.voxels.runs import NotLabelsError

MESH_SUFFIXES = (".vtk", ".vtp", ".stl", ".ply", ".obj")

_THREADS = 4  # nearly all the time goes on decompression, which frees the interpreter
_RIGHT_OF = (("kidney_right", "kidney_left"), ("liver", "spleen"), ("liver", "stomach"))


def read_structure_files(
    folder: Path, voxel_files: list[Path], mesh_files: list[Path], table: LabelTable | None
) -> Contents:
    """Images and label maps among the masks are passed over; a label map alone is the segmentation."""
    if len(voxel_files) + len(mesh_files) > MOST_STRUCTURES:
        raise InputError(f"{folder} holds more than {MOST_STRUCTURES} files. Give one scan's structures.")
    with ThreadPoolExecutor(_THREADS) as threads:
        outcomes = list(threads.map(partial(_read_or_pass_over, table=table), voxel_files))
    read = [outcome for outcome in outcomes if isinstance(outcome, Contents)]
    masks = [contents for contents in read if len(contents.segments) == 1]
    if not masks and not mesh_files:
        maps = [outcome for outcome in outcomes if not isinstance(outcome, NotLabelsError)] or outcomes
        if len(maps) > 1:
            raise InputError(
                f"{folder} holds {len(maps)} label maps or images, not one mask a structure. Give one file."
            )
        if isinstance(maps[0], InputError):
            raise maps[0]
        return maps[0]

    meshes = read_meshes(mesh_files)
    segments = [contents.segments[0] for contents in masks]
    masked = {role_of(segment.name) or segment.name for segment in segments}
    segments += [mesh for mesh in meshes.segments if (role_of(mesh.name) or mesh.name) not in masked]
    notes = list(dict.fromkeys(note for contents in (*masks, meshes) for note in contents.notes))
    if others := len(voxel_files) - len(masks):
        notes.append(
            f"Left out {others} of the files, which hold an image or several labels and not one mask."
        )
    grids = [contents.grid for contents in masks if contents.grid]
    shared = grids and all(grids[0].shares_voxels(grid) for grid in grids)
    simulated = any(contents.simulated for contents in masks)
    return Contents(segments, grids[0] if shared else None, notes, simulated=simulated)


def read_meshes(files: list[Path]) -> Contents:
    """Files that state no coordinate system are LPS, unless their organs' sides show them to be RAS."""
    if not files:
        return Contents([])
    from pancreasnav.io.mesh import open_mesh

    meshes = [open_mesh(file) for file in files]
    segments = [Segment(structure_name(file), mesh.surface) for file, mesh in zip(files, meshes, strict=True)]
    unstated = [index for index, mesh in enumerate(meshes) if not mesh.system_stated]
    if not unstated:
        return Contents(segments)
    rightwards = {role_of(segments[index].name): segments[index].shape.centroid[0] for index in unstated}
    swapped = [rightwards[a] < rightwards[b] for a, b in _RIGHT_OF if a in rightwards and b in rightwards]
    if swapped and all(swapped):
        for index in unstated:
            segments[index] = replace(segments[index], shape=segments[index].shape.transformed(LPS_TO_RAS))
        taken = "RAS, since as LPS the right-hand organs would lie on the left"
    else:
        taken = "LPS, as Slicer takes them"
    return Contents(segments, notes=[f"Meshes that state no coordinate system were taken as {taken}."])


def _read_or_pass_over(file: Path, table: LabelTable | None) -> Contents | InputError:
    try:
        return read_voxel_file(file, table, among_masks=True)
    except (NotLabelsError, UnnamedLabelsError) as error:
        if role_of(structure_name(file)):
            raise InputError(
                f"{file} is named as one structure but has several values. Save it as a mask of 0 and 1."
            ) from error
        return error
