"""The target's motion that no neighbour reveals, as covariances (3n, 3n) of its nodes."""

import numpy as np

from pancreasnav.motion.evidence.planned import Planned
from pancreasnav.motion.evidence.tissue import tissue_of
from pancreasnav.motion.prediction.field import Field
from pancreasnav.motion.prediction.patterns import closeness
from pancreasnav.motion.prediction.process import Pattern, Places, reshape_kernel, slide_kernel

_OWN_SLIDE = 1.2  # its variance, over that of a neighbour of its kind
_UNKNOWN_DEPTH = 0.4  # its variance, in typical breaths
_OWN_STROKE = 0.07  # its variance as a share of the way, on a day of typical sliding
_ROUGHNESS_MM = 0.35  # of any contour, from its voxels


def own_motion(planned: Planned, field: Field) -> np.ndarray:
    """Sliding and a change of shape, as unruly as the neighbours' were today."""
    name, nodes, normals = planned.target.name, planned.nodes, planned.normals
    today = _sliding(field)
    sliding = _OWN_SLIDE * today * slide_kernel(name, nodes, nodes) + tissue_of(name).wander_mm ** 2
    reshaping = max(today, 1.0) * reshape_kernel(name, nodes) + _ROUGHNESS_MM**2 * np.eye(len(nodes))
    outwards = np.einsum("ab,ai,bj->aibj", reshaping, normals, normals).reshape(nodes.size, nodes.size)
    return np.kron(sliding, np.eye(3)) + outwards


def unknown_depth(planned: Planned, field: Field, breath: Pattern) -> np.ndarray:
    """With the couch free, another person's breath tells poorly how far the target has lagged behind."""
    sites = Places.of(field.sites.points, field.sites.owners, [breath])
    neighbours = np.tensordot(closeness(planned.nodes, sites.points).mean(axis=0), sites.modes[0], axes=1)
    lag = breath(planned.target.name, planned.nodes).mean(axis=0) - neighbours
    return as_shift(_UNKNOWN_DEPTH * lag @ lag.T, len(planned.nodes))


def unknown_stroke(field: Field, places: Places) -> np.ndarray:
    """With the skeleton known, this patient's target moves by more or less than other people's would."""
    way = field.displacements(places).mean(axis=0)
    return as_shift(_OWN_STROKE * np.sqrt(_sliding(field)) * np.outer(way, way), len(places.points))


def as_shift(covariance: np.ndarray, nodes: int) -> np.ndarray:
    """Of a shift (3, 3) that all the nodes share."""
    return np.tile(covariance, (nodes, nodes))


def _sliding(field: Field) -> float:
    return float(np.exp(np.log(list(field.scales.slide.values())).mean()))
