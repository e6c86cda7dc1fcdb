"""Where the target's nodes lie on the day, and the named parts of their error."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pancreasnav.motion.prediction.field import Field

CONFIDENCE = 0.9
_DRAWS = 4000
_OTHER_METHOD = "Distance from the default method"


@dataclass(frozen=True, eq=False)
class Estimate:
    """The target's nodes (n, 3) on the daily image. `parts` are covariances (3n, 3n) of their errors there.

    `follows` names the tissue that it moves as in the field. `bias` is the error already known: the way to
    the default method's nodes, if these are another's.
    """

    positions: np.ndarray
    parts: Mapping[str, np.ndarray]
    field: Field
    follows: str
    bias: np.ndarray | float = 0.0

    @cached_property
    def covariance(self) -> np.ndarray:
        return np.sum(list(self.parts.values()), axis=0)

    @cached_property
    def errors(self) -> np.ndarray:
        """Draws (draws, n, 3) of the way from each node to its true place."""
        variances, axes = np.linalg.eigh(self.covariance)
        draws = np.random.default_rng(0).standard_normal((_DRAWS, len(axes)))
        root = (axes * np.sqrt(variances.clip(min=0))) @ axes.T
        return (draws @ root).reshape(_DRAWS, -1, 3) + self.bias

    @property
    def centre_covariance(self) -> np.ndarray:
        """The second moments (3, 3) of the centre's error, in mm²."""
        errors = self.errors.mean(axis=1)
        return errors.T @ errors / len(errors)

    @property
    def p90_mm(self) -> float:
        return float(np.quantile(np.linalg.norm(self.errors.mean(axis=1), axis=1), CONFIDENCE))

    @property
    def budget_mm(self) -> dict[str, float]:
        """Each part's share of `p90_mm`, largest first. They add up to it in quadrature."""
        count = len(self.positions)
        squares = {
            name: np.einsum("aibi->", part.reshape(count, 3, count, 3)) for name, part in self.parts.items()
        }
        squares[_OTHER_METHOD] = (np.broadcast_to(self.bias, (count, 3)).sum(axis=0) ** 2).sum()
        scale = self.p90_mm**2 / sum(squares.values())
        ranked = sorted(squares.items(), key=lambda item: -item[1])
        return {name: float(np.sqrt(scale * square)) for name, square in ranked if scale * square > 1e-12}

    def tissue_at(self, points: np.ndarray) -> np.ndarray:
        """Where the fitted field puts planning points (m, 3) that lie in or beside the target."""
        return self.field.positions(self.field.places(self.follows, points))

    def moved_to(self, positions: np.ndarray) -> "Estimate":
        return replace(self, positions=positions, bias=self.positions + self.bias - positions)

    def with_part(self, name: str, covariance: np.ndarray) -> "Estimate":
        """With this covariance (3n, 3n), along the daily axes, added to the named part."""
        return replace(self, parts={**self.parts, name: self.parts.get(name, 0.0) + covariance})
