"""The benchmark's everyday jobs through the modules' logic, from files to nodes."""

import json
from pathlib import Path

from Testing.benchmarks.measuring import seconds


def main(what="jobs"):
    if what == "jobs":
        Path("seconds.json").write_text(json.dumps([seconds(job)[0] for job in _jobs()]))


def _jobs():
    from EUSPlanner import EUSPlannerLogic
    from MultiOrganDeform import MultiOrganDeformLogic

    deform, eus = MultiOrganDeformLogic(), EUSPlannerLogic()

    def load(name="planning"):
        return deform.load_segmentation(f"{name}.seg.nrrd")

    def register():
        eus.choose(segmentation=load())
        eus.import_landmarks("landmarks.csv")
        eus.register()

    return (
        lambda: deform.predict(load(), load("daily")),
        lambda: deform.predict(load(), load("daily"), phases=deform.start_loading_phases("phases").wait()),
        lambda: eus.plan(segmentation=load(), search="quick"),
        register,
    )
