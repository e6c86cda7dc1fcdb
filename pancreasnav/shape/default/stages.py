"""The default method: a smooth warp, then a membrane's flow if the organ is another patient's."""

from collections.abc import Iterator

import numpy as np

from pancreasnav.geometry.distance import quick_tree
from pancreasnav.geometry.surface import Surface
from pancreasnav.shape.default.hollows import depths
from pancreasnav.shape.default.membrane import Membrane
from pancreasnav.shape.default.warp import Warp
from pancreasnav.shape.pairing import Pairing, corner_weights, locate
from pancreasnav.shape.remeshing import coarsened
from pancreasnav.shape.target import Target

_SAME_MISFIT_MM, _SAME_STRAIN, _SURE_MISFIT_MM = 1.7, 0.1, 0.4
_COARSENING, _FEWEST_COARSE_VERTICES = 5, 400
_COARSE_PULLS, _FINE_PULLS = np.geomspace(1, 6, 16), np.full(5, 6.0)
_COARSE_SAMPLES, _FINE_SAMPLES = 3.0, 2.0
_FEWEST_SAMPLES = 1500
_OPENING = (3, 9, 2)
_NORMAL_SPACINGS = 0.45
_SETTLING_STEPS, _SETTLING_DAMPING = 3, 0.1
_MOST_FOLLOWING_STEPS, _FOLLOWING_DAMPING = 8, 6.0


def match_default(template: Surface, target: Target, same_organ: bool | None) -> Surface:
    warp, membrane = Warp(template, target), Membrane(template)
    pairing = Pairing(target, *_samples(target, len(template.vertices), _FINE_SAMPLES))
    if same_organ is not False:
        mesh, misfit = warp.within_patient(np.inf if same_organ else _SAME_MISFIT_MM)
        if same_organ or _looks_the_same(template, mesh, misfit):
            steps = min(2 + int(2 * misfit), _MOST_FOLLOWING_STEPS)
            return membrane.settle(mesh, pairing, steps, _FOLLOWING_DAMPING)
    # The template's own cut face can become real wall in another patient.
    mesh = Surface(warp.between_patients().vertices, template.triangles)
    mesh, tension = _flow_coarsely(template, mesh, target)
    mesh, _ = membrane.flow(mesh, tension, [(pairing, pull) for pull in _FINE_PULLS])
    return membrane.settle(mesh, pairing, _SETTLING_STEPS, _SETTLING_DAMPING)


def _looks_the_same(template: Surface, moved: Surface, misfit: float) -> bool:
    """Another phase is reached with little strain, and leaves no more misfit than drawing does."""
    starts, ends = template.triangles[:, 0], template.triangles[:, 1]
    before, after = (
        np.linalg.norm(one.vertices[starts] - one.vertices[ends], axis=1) for one in (template, moved)
    )
    strain = np.sqrt(np.sum((after - before) ** 2) / np.sum(before * after))
    return bool(misfit < _SURE_MISFIT_MM or np.hypot(misfit / _SAME_MISFIT_MM, strain / _SAME_STRAIN) < 1)


def _flow_coarsely(template: Surface, mesh: Surface, target: Target) -> tuple[Surface, np.ndarray]:
    """The long way is travelled by a coarse copy, on which the template's vertices ride."""
    count = max(len(template.vertices) // _COARSENING, _FEWEST_COARSE_VERTICES)
    coarse = coarsened(template, count) if len(template.vertices) > 1.5 * count else template
    facing_mm = np.sqrt(template.area / len(template.vertices))
    places = locate(coarse, template.vertices, template.vertex_normals, facing_mm, candidates=2)
    riding = corner_weights(coarse, places.triangles, places.weights)
    shifts = (mesh.vertices - template.vertices)[quick_tree(template.vertices).query(coarse.vertices)[1]]
    moved = Surface(coarse.vertices + shifts, coarse.triangles)
    steps = zip(_opening(target, len(moved.vertices)), _COARSE_PULLS, strict=False)
    moved, tension = Membrane(coarse).flow(moved, np.ones(len(moved.vertices)), steps)
    return mesh.with_vertices(riding @ moved.vertices), riding @ tension


def _opening(target: Target, vertex_count: int) -> Iterator[Pairing]:
    """The outer wall first, and then ever more of the hollows, so that each is entered by its mouth."""
    chosen, facing_mm = _samples(target, vertex_count, _COARSE_SAMPLES)
    depth = depths(target.points[chosen], target.normals[chosen], facing_mm)
    shares = np.clip((np.arange(len(_COARSE_PULLS)) - _OPENING[0]) / _OPENING[1], 0, 1) ** _OPENING[2]
    for share in shares:
        yield Pairing(target, chosen[depth <= share * depth.max()], facing_mm)


def _samples(target: Target, vertex_count: int, samples_a_vertex: float) -> tuple[np.ndarray, float]:
    """The target's points to pair with, and how much their normals count."""
    chosen = target.sample(max(int(samples_a_vertex * vertex_count), _FEWEST_SAMPLES), by_curvature=True)
    return chosen, _NORMAL_SPACINGS * np.sqrt(target.surface.area / vertex_count)
