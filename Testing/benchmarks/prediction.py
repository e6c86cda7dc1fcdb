"""The predicted GTV beside the paper's method, the plain baselines and the peers."""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import pancreasnav as pn
from pancreasnav.motion.paper.regression import Regression
from pancreasnav.motion.paper.training import Training
from pancreasnav.motion.validation.result import CENTRE, HD, INSIDE, LABELS, MD, STATED
from pancreasnav.parallel import run_tasks
from pancreasnav.phantom.cohorts import CONTOURED_ON_4DCT
from Testing.benchmarks import prediction_trials as trials
from Testing.benchmarks.measuring import markdown, run_command, seconds
from Testing.benchmarks.prediction_peers import literal_regression

_PATIENTS, _TREATED = 16, 12
_NO_SWEEPS = pn.motion.ValidationSettings(betas=(3e-5,), point_counts=(300,), trials=1)


def accuracy(executor, limit):
    cases = trials.chosen_cases(max(limit or _PATIENTS, 4))
    phases, days = {}, {}
    for simulator in trials.SIMULATORS:
        cohort = trials.simulated_cohort(simulator, cases)
        model = pn.motion.build(cohort, pn.motion.BuildSettings(preset="quick"), executor=executor)
        phases[simulator] = pn.motion.validate(model, _NO_SWEEPS, executor)
        tasks = [
            (simulator, case, model.without(own)) for case, own in zip(cases, model.patients, strict=True)
        ]
        days[simulator] = run_tasks(trials.treatment_days, tasks[:_TREATED], "Treatment days", executor)
    repeats = run_tasks(trials.repeat_scan, trials.repeat_scans()[:limit], "Repeat scans", executor)
    real = [*(row for rows in repeats for row in rows), *trials.cbct_days()]
    odd = np.array([trials.is_held_out(case) for case in cases])
    return "\n\n".join([phase_table(phases, odd), day_table(days, odd[:_TREATED]), real_table(real)])


def phase_table(results, odd):
    rows = []
    for simulator, result in results.items():
        for method, label in LABELS.items():
            scores, held_out = result.by_phase[method], odd[np.array(result.patients) - 1]
            distances = [_halves(scores[..., measure], held_out) for measure in (MD, HD)]
            stated = np.isfinite(scores[..., STATED]).any()
            covered = [
                _percent(scores[..., CENTRE] <= scores[..., STATED]),
                _percent(scores[..., INSIDE] == 1),
            ]
            rows.append([simulator, label, *distances, *(covered if stated else ["", ""])])
    columns = ["Simulator", "Method", "MD (mm)", "HD (mm)", "Within the 90% error", "Inside the envelope"]
    return markdown(columns, rows)


def day_table(results, odd):
    rows = []
    for simulator, patients in results.items():
        for method in patients[0][0]:
            errors = np.array([[day[method] for day in days] for days in patients], dtype=float)
            stated = [""] * 3
            if errors.shape[2] > 1:
                stated = [f"{errors[..., 1].mean():.1f}", *_coverage(errors.reshape(-1, 3))]
            rows.append([simulator, LABELS.get(method, method), _halves(errors[..., 0], odd), *stated])
    columns = ["Simulator", "Method", "Centre error (mm)", "Stated 90% error (mm)", "Within it"]
    return markdown([*columns, "Inside the envelope"], rows)


def real_table(results):
    groups = defaultdict(list)
    for name, *methods in results:
        groups[name].append(methods)
    rows = []
    for name, cases in groups.items():
        default, rigid = np.swapaxes(np.array(cases, dtype=float), 0, 1)
        beside = [f"{default[:, column].mean():.1f} / {rigid[:, column].mean():.1f}" for column in (0, 3)]
        rows.append([name, len(default), *beside, f"{default[:, 1].mean():.1f}", *_coverage(default)])
    columns = ["Target", "Predictions", "Centre error, default / rigid (mm)", "MD, default / rigid (mm)"]
    return markdown([*columns, "Stated 90% error (mm)", "Within it", "Inside the envelope"], rows)


def speed():
    anatomy = pn.phantom.patient(0)
    model = _full_size_model(anatomy)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        planning, daily, saved = (
            folder / "planning.seg.nrrd",
            folder / "daily.seg.nrrd",
            folder / "model.smdm",
        )
        pn.io.write_anatomy(pn.phantom.scanned(anatomy), planning)
        pn.io.write_anatomy(pn.phantom.treatment_day(pn.phantom.Breathing(anatomy, 0)).contours, daily)
        pn.io.write_phases(pn.phantom.cohort(1, 10, first_seed=0)[0], folder / "phases")
        pn.write_model(model, saved)
        predict = ("predict", planning, daily, "--out", folder / "gtv.seg.nrrd")
        commands = {
            "`predict`": predict,
            "`predict --model`": (*predict, "--model", saved),
            "`predict --phases`, 10 phases": (*predict, "--phases", folder / "phases"),
            "`validate`, 25 patients × 10 phases": ("validate", saved, "--out", folder / "validation"),
        }
        rows = [[label, *run_command(*arguments)] for label, arguments in commands.items()]
    return f"{markdown(['Command', 'Seconds', 'Peak GiB'], rows)}\n\n{_regression_table(model)}"


def _regression_table(model):
    paper = pn.motion.PaperSettings(ridge=1e-3)
    samples = Training(model, paper.organs, "gtv").at(0.5).samples(paper.organs, paper.points, paper.seed)
    own, found = seconds(lambda: Regression(samples, paper.beta, True).predict(0, paper.ridge), repeats=3)
    peer, expected = seconds(lambda: literal_regression(samples, 0, paper.beta, paper.ridge, True))
    columns = ["Per-region regression (s)", "scikit-learn (s)", "Times faster", "Largest difference (mm)"]
    return markdown(columns, [[own, peer, peer / own, float(np.abs(found - expected).max())]])


def _full_size_model(anatomy):
    """One anatomy at the default resolution, in 25 sizes, each with its own breathing."""
    templates = {name: pn.shape.template([anatomy[name].surface]) for name in CONTOURED_ON_4DCT}
    fractions, patients = np.arange(10) / 10, []
    for number in range(1, 26):
        breathing, size = (
            pn.phantom.Breathing(anatomy, number),
            np.random.default_rng(number).normal(1, 0.06, 3),
        )
        vertices = {
            name: np.float32(
                [size * (one.vertices + breathing.displacement(name, one.vertices, at)) for at in fractions]
            )
            for name, one in templates.items()
        }
        patients.append(pn.motion.PatientMotion(number, fractions, vertices))
    return pn.motion.Model(templates, tuple(patients), simulated=True)


def _halves(values, odd):
    return f"{np.nanmean(values[~odd]):.2f} / {np.nanmean(values[odd]):.2f}"


def _coverage(errors):
    return [_percent(errors[:, 0] <= errors[:, 1]), _percent(errors[:, 2])]


def _percent(flags):
    return f"{np.mean(flags):.0%}"
