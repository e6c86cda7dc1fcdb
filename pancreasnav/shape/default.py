"""The default method: a smooth warp, then a membrane's flow if the organ is another patient's."""

import numpy as np

from pancreasnav.geometry.distance import quick_tree
from pancreasnav.geometry.surface import Surface
from pancreasnav.shape.membrane import Membrane
from pancreasnav.shape.pairing import Pairing, corner_weights, locate
from pancreasnav.shape.remeshing import coarsened
from pancreasnav.shape.target import Target
from pancreasnav.shape.warp import Warp

_SAME_MISFIT_MM, _SAME_STRAIN, _SURE_MISFIT_MM = 1.7, 0.1, 0.4
_COARSENING, _FEWEST_COARSE_VERTICES = 5, 400
_COARSE_PULLS, _FINE_PULLS = np.geomspace(1, 6, 16), np.full(5, 6.0)
_COARSE_SAMPLES, _FINE_SAMPLES = 3.0, 2.0
_FEWEST_SAMPLES = 1500
_FLOW_FACING, _SETTLING_FACING = 0.45, 0.3
_SETTLING_STEPS, _SETTLING_DAMPING = 3, 0.1
_MOST_FOLLOWING_STEPS, _FOLLOWING_DAMPING = 8, 6.0


def match_default(template: Surface, target: Target, same_organ: bool | None) -> Surface:
    warp = Warp(template, target)
    if same_organ is not False:
        mesh, misfit = warp.within_patient()
        if same_organ or _looks_the_same(template, mesh, misfit):
            pairing = _pairing(target, mesh, _FINE_SAMPLES, _SETTLING_FACING)
            steps = min(2 + int(2 * misfit), _MOST_FOLLOWING_STEPS)
            return Membrane(template).settle(mesh, pairing, steps, _FOLLOWING_DAMPING)
    # The template's own cut face can become real wall in another patient.
    mesh = Surface(warp.between_patients().vertices, template.triangles)
    mesh, tension = _flow_coarsely(template, mesh, target)
    membrane = Membrane(template)
    mesh, _ = membrane.flow(mesh, tension, _pairing(target, mesh, _FINE_SAMPLES, _FLOW_FACING), _FINE_PULLS)
    return membrane.settle(
        mesh, _pairing(target, mesh, _FINE_SAMPLES, _SETTLING_FACING), _SETTLING_STEPS, _SETTLING_DAMPING
    )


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
    places = locate(coarse, template.vertices, template.vertex_normals, facing_mm, candidates=3)
    riding = corner_weights(coarse, places.triangles, places.weights)
    shifts = (mesh.vertices - template.vertices)[quick_tree(template.vertices).query(coarse.vertices)[1]]
    moved = Surface(coarse.vertices + shifts, coarse.triangles)
    pairing = _pairing(target, moved, _COARSE_SAMPLES, _FLOW_FACING)
    moved, tension = Membrane(coarse).flow(moved, np.ones(len(moved.vertices)), pairing, _COARSE_PULLS)
    return mesh.with_vertices(riding @ moved.vertices), riding @ tension


def _pairing(target: Target, mesh: Surface, samples_a_vertex: float, facing: float) -> Pairing:
    """`facing` is in units of the spacing that the mesh's vertices will have."""
    count = len(mesh.vertices)
    chosen = target.sample(max(int(samples_a_vertex * count), _FEWEST_SAMPLES), by_curvature=True)
    return Pairing(target, chosen, facing * np.sqrt(target.surface.area / count))
