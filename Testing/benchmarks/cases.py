"""The public cases that the benchmarks run on. Defaults are chosen on the even-numbered ones only."""

from dataclasses import dataclass, field
from pathlib import Path

import pancreasnav as pn
from Testing.data import LARGER_SETS, REAL_DATA

_BTCV_LABELS = (
    "spleen kidney_right kidney_left gallbladder esophagus liver stomach aorta inferior_vena_cava "
    "portal_vein_and_splenic_vein pancreas adrenal_gland_right adrenal_gland_left"
)
_FLARE_LABELS = (
    "liver kidney_right spleen pancreas aorta inferior_vena_cava adrenal_gland_right adrenal_gland_left "
    "gallbladder esophagus stomach duodenum kidney_left"
)


@dataclass(frozen=True)
class Case:
    name: str
    number: int
    path: Path
    reading: dict = field(default_factory=dict)

    @property
    def held_out(self):
        return self.number % 2 == 1

    def read(self):
        return pn.read_anatomy(self.path, **self.reading)


def complete_abdomens():
    segmenter = REAL_DATA / "totalsegmentator"
    return [
        *(Case(f"s{n:04}", n, segmenter / f"s{n:04}" / "segmentations") for n in (4, 327, 328)),
        *(Case(f"PanTS {n}", n, REAL_DATA / "pants" / f"PanTS_{n:08}.nii.gz") for n in (1, 17, 30, 121)),
        Case("AMOS 13", 13, REAL_DATA / "amos" / "amos_0013.nii.gz"),
    ]


def btcv():
    reading = {"labels": dict(enumerate(_BTCV_LABELS.split(), start=1)), "flip": "ap"}
    return [Case(f"BTCV {n}", n, LARGER_SETS / "btcv" / f"label_{n}.nii.gz", reading) for n in range(15)]


def flare():
    reading = {"labels": dict(enumerate(_FLARE_LABELS.split(), start=1))}
    folder = LARGER_SETS / "flare"
    return [Case(f"FLARE {n}", n, folder / f"FLARETs_{n:04}.nii.gz", reading) for n in range(1, 26)]
