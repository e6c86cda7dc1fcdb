"""A predicted target, with its error and the evidence behind it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pancreasnav.anatomy.vocabulary import label_of
from pancreasnav.geometry import Surface
from pancreasnav.motion.prediction.settings import METHODS
from pancreasnav.motion.tabular import Table

_OPPOSITES = {"left": "right", "posterior": "anterior", "superior": "inferior"}


@dataclass(frozen=True)
class Shift:
    """Millimetres from the planning position, along the planning image's patient axes."""

    left: float
    posterior: float
    superior: float

    @property
    def length_mm(self) -> float:
        return float(np.linalg.norm([self.left, self.posterior, self.superior]))

    def __str__(self) -> str:
        return ", ".join(
            f"{abs(mm):.1f} mm {_OPPOSITES[way] if round(mm, 1) < 0 else way}"
            for way, mm in asdict(self).items()
        )


@dataclass(frozen=True)
class Evidence:
    """`seen` is the share of the planning surface that was drawn on the day, `moved_mm` its motion
    relative to the target, and `misfit_mm` its change of shape."""

    name: str
    seen: float
    moved_mm: float
    misfit_mm: float


@dataclass(frozen=True)
class Clearance:
    """The gaps to an organ at risk; negative where they overlap. Unless `drawn`, its nearest part was
    predicted too."""

    name: str
    target_mm: float
    envelope_mm: float
    drawn: bool


@dataclass(frozen=True)
class Agreement:
    """The prediction against a true contour, which played no part in it, as far as both reach."""

    md_mm: float
    hd_mm: float
    dice: float
    centre_mm: float
    inside_envelope: bool


@dataclass(frozen=True, eq=False)
class Prediction:
    """Everything is in the daily image's frame.

    The true centre lies within `p90_mm` of `centre` nine times in ten, and `covariance` is that error's.
    `envelope` holds the whole true target as often; it allows for no motion or set-up error to come, so
    it is not a PTV. `pose` is the rigid part of the way from the planning target to `surface`. `shift` is
    None unless a registration or a shared frame of reference relates the two images.
    """

    target: str
    method: str
    surface: Surface
    p90_mm: float
    covariance: np.ndarray
    envelope: Surface
    itv: Surface | None
    pose: np.ndarray
    shift: Shift | None
    clearances: tuple[Clearance, ...]
    used: tuple[Evidence, ...]
    set_aside: Mapping[str, str]
    sources: tuple[str, ...]
    simulated_model: bool
    cautions: tuple[str, ...]
    agreement: Agreement | None

    @property
    def centre(self) -> np.ndarray:
        return self.surface.centroid

    def shapes(self) -> dict[str, Surface]:
        """The volumes under the names that they are exported with, the target first."""
        name, itv = ("GTV", "ITV") if self.target == "gtv" else (self.target, f"{self.target}_ITV")
        shapes = {f"{name}_predicted": self.surface, f"{name}_envelope90_notPTV": self.envelope}
        return shapes if self.itv is None else shapes | {f"{itv}_predicted": self.itv}

    def facts(self) -> dict[str, str]:
        name = label_of(self.target)
        facts = {
            "Centre": f"{', '.join(f'{mm:.1f}' for mm in self.centre)} mm (RAS, daily image)",
            "Shift from planning": str(
                self.shift or "not given: no registration or shared frame of reference"
            ),
            "90% error of the centre": f"{self.p90_mm:.1f} mm",
            "Volume": f"{self.surface.volume / 1000:.1f} mL",
            "90% envelope (not a PTV)": f"{self.envelope.volume / 1000:.1f} mL",
        }
        if self.itv is not None:
            facts["ITV"] = f"{self.itv.volume / 1000:.1f} mL"
        for gap in self.clearances:
            organ = f"{label_of(gap.name)}{'' if gap.drawn else ' (predicted)'}"
            facts[f"Gap to the {organ}"] = f"{_gap(gap.target_mm)}; envelope {_gap(gap.envelope_mm)}"
        facts["Method"] = f"{METHODS[self.method]}, from {' and '.join(self.sources)}"
        facts["Structures used"] = ", ".join(label_of(evidence.name) for evidence in self.used)
        if (truth := self.agreement) is not None:
            inside = "inside" if truth.inside_envelope else "not wholly inside"
            facts[f"Against the true {name}"] = (
                f"MD {truth.md_mm:.1f} mm, HD {truth.hd_mm:.1f} mm, Dice {truth.dice:.2f}, centre "
                f"{truth.centre_mm:.1f} mm; {inside} the envelope"
            )
        return facts

    def tables(self) -> dict[str, Table]:
        used = [
            (label_of(one.name), "used", 100 * one.seen, one.moved_mm, one.misfit_mm) for one in self.used
        ]
        unused = [
            (label_of(name), f"set aside: {why}", None, None, None) for name, why in self.set_aside.items()
        ]
        gaps = [
            (label_of(gap.name), "drawn" if gap.drawn else "predicted", gap.target_mm, gap.envelope_mm)
            for gap in self.clearances
        ]
        return {
            "evidence": Table(
                "Daily contours",
                (
                    "Structure",
                    "Role",
                    "Seen (%)",
                    "Moved relative to the target (mm)",
                    "Change of shape (mm)",
                ),
                [*used, *unused],
            ),
            "clearances": Table(
                "Gaps to the organs at risk (negative: overlap)",
                ("Organ", "Contour", "From the target (mm)", "From the envelope (mm)"),
                gaps,
            ),
        }

    def summary(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "method": self.method,
            "sources": self.sources,
            "centre_ras_mm": self.centre,
            "shift_mm": self.shift and asdict(self.shift),
            "p90_mm": self.p90_mm,
            "covariance_ras_mm2": self.covariance,
            "volumes_ml": {name: shape.volume / 1000 for name, shape in self.shapes().items()},
            "clearances": [asdict(gap) for gap in self.clearances],
            "used": [asdict(evidence) for evidence in self.used],
            "set_aside": dict(self.set_aside),
            "simulated_model": self.simulated_model,
            "cautions": self.cautions,
            "agreement": self.agreement and asdict(self.agreement),
        }


def _gap(mm: float) -> str:
    return f"{mm:.1f} mm" if mm >= 0 else f"overlaps by {-mm:.1f} mm"
