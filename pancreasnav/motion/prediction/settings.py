"""The choices that a prediction offers."""

from dataclasses import dataclass, field, replace
from itertools import product
from math import inf

from pancreasnav.anatomy.names import role_of
from pancreasnav.errors import InputError

METHODS = {
    "default": "Default",
    "per_region": "Paper, per region",
    "per_patient": "Paper, per patient",
    "rigid": "Rigid alignment",
    "neighbours": "Neighbours' mean shift",
    "duodenum": "Duodenum's shift",
    "cohort_mean": "Cohort's mean motion",
    "no_motion": "No motion",
}
MOST_POINTS = 5000


@dataclass(frozen=True)
class PaperSettings:
    """The paper's final configuration. It gives no λ, so without a `ridge` one is cross-validated."""

    organs: tuple[str, ...] = ("stomach", "duodenum", "kidney_left")
    points: int = 300
    beta: float = 3e-5
    ridge: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.organs, str) or not self.organs:
            raise InputError("The paper's methods need a list of one or more organs.")
        object.__setattr__(
            self, "organs", tuple(dict.fromkeys(role_of(name) or name for name in self.organs))
        )
        if not 1 <= self.points <= MOST_POINTS:
            raise InputError(f"The number of sample points must be 1 to {MOST_POINTS}, not {self.points}.")
        if not 0 < self.beta <= 0.1:
            raise InputError(f"β must be above 0 and at most 0.1, not {self.beta}.")
        if self.ridge is not None and not 1e-8 <= self.ridge < inf:
            raise InputError(f"λ must be a number from 1e-8 up, not {self.ridge}.")
        if self.seed < 0:
            raise InputError(f"The seed must be 0 or more, not {self.seed}.")


@dataclass(frozen=True)
class PredictionSettings:
    """`structures` limits the daily contours that may serve.

    `setup_mm` says that the registration is a match on bone, with this standard deviation along each
    axis. Without it the couch may be anywhere, and the registration has no effect on the position.
    """

    method: str = "default"
    structures: tuple[str, ...] | None = None
    setup_mm: float | None = None
    paper: PaperSettings = field(default_factory=PaperSettings)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"The method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        if isinstance(self.structures, str) or (self.structures is not None and not self.structures):
            raise InputError("Choose a list of one or more structures, or leave the choice out.")
        if self.setup_mm is not None and not 0 <= self.setup_mm <= 20:
            raise InputError(f"The set-up error must be 0 to 20 mm, not {self.setup_mm}.")


@dataclass(frozen=True)
class ValidationSettings:
    """The paper's experiments: values of β, and numbers of sample points with so many draws of each."""

    target: str = "gtv"
    paper: PaperSettings = field(default_factory=PaperSettings)
    betas: tuple[float, ...] = (1e-5, 3e-5, 1e-4, 1e-3, 1e-2)
    point_counts: tuple[int, ...] = (1, 10, 30, 100, 200, 300, 400)
    trials: int = 10

    def __post_init__(self) -> None:
        if not (0 < len(self.betas) <= 50 and 0 < len(self.point_counts) <= 50):
            raise InputError("Give 1 to 50 values of β, and 1 to 50 numbers of sample points.")
        if not 1 <= self.trials <= 100:
            raise InputError(f"The number of trials must be 1 to 100, not {self.trials}.")
        for beta, points in product(self.betas, self.point_counts):
            replace(self.paper, beta=beta, points=points)
