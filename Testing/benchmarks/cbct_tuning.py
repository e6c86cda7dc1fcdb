"""How the peers' settings were chosen, and how exact the simulated truth is.

`python -m Testing.benchmarks.cbct_tuning` repeats both.
"""

import numpy as np

import pancreasnav as pn
from pancreasnav.anatomy import Structure
from Testing.benchmarks.cbct_cases import ball, simulated_day
from Testing.benchmarks.cbct_patients import PATIENTS, phase_field
from Testing.benchmarks.cbct_peers import register, scores
from Testing.benchmarks.cbct_volumes import sample
from Testing.benchmarks.measuring import markdown

_DAYS = ((0, 0), (0, 1), (0, 5), (2, 1), (2, 2), (2, 4), (4, 2), (4, 3), (4, 5))  # even cases only
_PREPARATION = {"window": (150, 80, 400), "gas": (True, False), "spacing": (2.0, 1.5), "reach": (70, 50)}
_TRIED = {
    "Greedy": {
        "smoothing": ("3vox 1vox", "6vox 1vox", "10vox 1vox", "6vox 2vox"),
        "metric": ("WNCC 2x2x2", "WNCC 4x4x4", "NCC 2x2x2", "NMI"),
        "steps": ("100x50x10", "30x30x30"),
        **_PREPARATION,
    },
    "deedsBCV": {
        "alpha": (1.6, 0.8, 3.2, 6.4),
        "levels": (
            ("7x6x5x4", "5x4x3x2", "3x2x1x1"),
            ("8x7x6x5x4", "8x7x6x5x4", "5x4x3x2x1"),
            ("10x8x6", "4x3x2", "2x1x1"),
        ),
        **_PREPARATION,
    },
    "elastix": {
        "metric": ("AdvancedMattesMutualInformation", "AdvancedNormalizedCorrelation"),
        "knots": (24, 16, 36),
        "bending": (0, 5, 50),
        "steps": (200, 600),
        "window": _PREPARATION["window"],
    },
}


def tune(peer):
    """One pass over the settings, keeping each one's best value. Gives them, and a table of the trials."""
    days = [simulated_day(*day) for day in _DAYS]
    best, rows = {name: values[0] for name, values in (_TRIED[peer] | _PREPARATION).items()}, []
    for name, values in _TRIED[peer].items():
        errors = {
            value: np.mean([scores(peer, day, **best | {name: value})["centre_mm"] for day in days])
            for value in values
        }
        best[name] = min(errors, key=errors.get)
        rows += [[name, value, error] for value, error in errors.items()]
    return best, markdown([f"{peer}'s setting", "Value", "Mean centre error (mm)"], rows)


def truth_floor():
    """How far other tools' alignments of the two contrast phases lie from the simulator's, at the GTV."""
    rows = []
    for patient in (each for each in PATIENTS if each.other_phase):
        scans = patient.read(), patient.read(patient.other_phase)
        for site in ("head", "body")[patient.head is None :]:
            gtv = ball(getattr(patient, site), 12.5)
            planning = pn.Anatomy([Structure("gtv", gtv)])
            own = gtv.vertices + sample(phase_field(patient), gtv.vertices)
            greedy = register("Greedy", *scans, planning, spacing=1.5, reach=50, smoothing="4vox 1vox")
            elastix = register("elastix", *scans, planning, spacing=1.5, reach=50, knots=16)
            others = [gtv.vertices, greedy(gtv.vertices), elastix(gtv.vertices)]
            rows.append([patient.name, site, *(np.linalg.norm((each - own).mean(axis=0)) for each in others)])
    return markdown(["Scan", "GTV", "Unaligned (mm)", "Greedy (mm)", "elastix (mm)"], rows)


if __name__ == "__main__":
    for each in _TRIED:
        print(*tune(each), sep="\n\n", end="\n\n", flush=True)
    print(truth_floor())
