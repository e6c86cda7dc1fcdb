"""`pancreasnav predict`: planning and daily contours in, the predicted target out."""

import argparse
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pancreasnav.cli.common import Outcome, add_reading_arguments, reading_options, terminal_progress
from pancreasnav.errors import InputError

if TYPE_CHECKING:
    from pancreasnav.motion import PaperSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("planning", type=Path, help="the planning segmentation, with the target")
    add("daily", type=Path, help="the day's contours of any of its neighbours")
    add("--out", type=Path, required=True, metavar="FILE", help=".seg.nrrd, .nii.gz, or .dcm for an RTSTRUCT")
    add("--model", type=Path, metavar="FILE", help="a cohort's model, from `pancreasnav build`")
    add("--phases", type=Path, metavar="DIR", help="the patient's own 4D-CT, one segmentation a phase")
    add("--target", default="gtv", metavar="NAME", help="the planning structure to predict (default: gtv)")
    add("--use", action="append", metavar="NAME", help="use only this daily contour; may be repeated")
    add("--reference", type=Path, metavar="PATH", help="the daily image to write on (default: that of DAILY)")
    add("--truth", type=Path, metavar="PATH", help="a segmentation with the true target, to compare with")
    add("--report", type=Path, metavar="FILE", help="also write an HTML report")
    group = parser.add_argument_group("the clinic's registration, from which a shift is given")
    either = group.add_mutually_exclusive_group().add_argument
    either("--registration", type=Path, metavar="FILE", help="the transform of the daily image to the plan")
    either("--same-frame", action="store_true", help="the two files are already in one coordinate system")
    group.add_argument("--setup-error", type=float, metavar="MM", help="it is a match on bone, with this SD")
    group = parser.add_argument_group("other methods, for comparison")
    group.add_argument(
        "--method",
        default="default",
        help="per_region or per_patient (the paper's), rigid, neighbours, duodenum, cohort_mean or no_motion",
    )
    add_paper_arguments(group)
    add_reading_arguments(parser)


def add_paper_arguments(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--organ", action="append", metavar="NAME", help="an organ for the paper's methods; may be repeated")
    add("--points", type=int, metavar="N", help="their sampled organ vertices (default: 300)")
    add("--beta", type=float, help="their kernel's weight (default: 3e-5)")
    add("--ridge", type=float, help="their lambda (default: cross-validated)")
    add("--seed", type=int, help="of their sampling (default: 0)")


def paper_settings(options: argparse.Namespace) -> "PaperSettings":
    from pancreasnav.motion import PaperSettings

    given = {name: getattr(options, name) for name in ("points", "beta", "ridge", "seed")}
    given["organs"] = options.organ and tuple(options.organ)
    return PaperSettings(**{name: value for name, value in given.items() if value is not None})


def run(options: argparse.Namespace) -> Outcome:
    import numpy as np

    import pancreasnav as pn
    from pancreasnav.io.atomic import check_outputs, replacing_file
    from pancreasnav.io.export import check_writable
    from pancreasnav.io.prediction import prediction_files, remove_stale_itv, write_prediction

    settings = pn.motion.PredictionSettings(
        options.method, options.use and tuple(options.use), options.setup_error, paper_settings(options)
    )
    is_dicom = options.out.suffix.lower() == ".dcm"
    reference = options.reference or (options.daily if is_dicom else None)
    check_writable(options.out, reference)
    names = ("planning", "daily", "model", "phases", "reference", "truth", "registration", "labels")
    inputs = [getattr(options, name) for name in names]
    outputs = [*prediction_files(options.out, itv=bool(options.phases)), options.report]
    check_outputs(outputs, inputs, overwrite=options.overwrite)
    if options.report and options.report.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"The report is a web page, so it cannot be {options.report}. End it in .html.")
    replacing = partial(replacing_file, inputs=inputs, overwrite=options.overwrite)
    with ExitStack() as stack:
        staged = stack.enter_context(replacing(options.out))
        report = options.report and stack.enter_context(replacing(options.report))
        scans = _read_scans(options)
        registration = np.eye(4) if options.same_frame else None
        prediction = pn.motion.predict(
            scans["planning"],
            scans["daily"],
            options.model and pn.read_model(options.model),
            scans["phases"],
            options.target,
            registration=pn.io.read_transform(options.registration) if options.registration else registration,
            truth=scans["truth"][scans["planning"][options.target].name].surface if options.truth else None,
            settings=settings,
            progress=stack.enter_context(terminal_progress()),
        )
        files, notes = write_prediction(prediction, staged, scans["daily"], reference)
        if report:
            from pancreasnav.report.prediction import write_prediction_report

            write_prediction_report(report, prediction, scans["planning"], scans["daily"])
    notes += remove_stale_itv(prediction, options.out, inputs)
    notes += [f"{role.title()}: {note}" for role in ("planning", "daily") for note in scans[role].notes]
    written = [options.out.with_name(file.name) for file in files] + ([options.report] if report else [])
    lines = [f"{label}: {text}" for label, text in prediction.facts().items()]
    lines += [f"Caution: {caution}" for caution in prediction.cautions]
    lines += [*notes, f"Wrote {', '.join(map(str, written))}"]
    return Outcome("\n".join(lines), prediction.summary() | {"notes": notes, "files": written})


def _read_scans(options: argparse.Namespace) -> dict[str, Any]:
    """A --name need only be in one of the files: the daily one has no GTV to rename."""
    import pancreasnav as pn
    from pancreasnav.anatomy import Corrections
    from pancreasnav.anatomy.names import check_chosen
    from pancreasnav.io.files import existing
    from pancreasnav.io.segmentation import assembled_among_others, read_contents

    reading = reading_options(options)
    scans: dict[str, Any] = {"phases": options.phases and pn.io.read_phases(options.phases, **reading)}
    table, corrections = pn.io.read_labels(reading.pop("labels")), Corrections(**reading)
    paths = {name: path for name in ("planning", "daily", "truth") if (path := getattr(options, name))}
    contents = {name: read_contents(existing(path), table) for name, path in paths.items()}
    for role in contents.keys() - {"planning"}:
        contents[role] = contents[role].without_predictions(paths[role])
    if not options.phases:
        check_chosen(
            sorted({one.name for file in contents.values() for one in file.segments}), corrections.names
        )
    return scans | {name: assembled_among_others(paths[name], contents[name], corrections) for name in paths}
