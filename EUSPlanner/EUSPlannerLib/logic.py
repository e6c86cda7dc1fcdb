"""Planning, registration and practice, from the parameter node to nodes. It needs no panel."""

import hashlib
import json
from dataclasses import replace
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from EUSPlannerLib import sources, tasks
from EUSPlannerLib.frames import SceneFrame
from EUSPlannerLib.importing import import_landmarks
from EUSPlannerLib.outcome import Outcome
from EUSPlannerLib.parameters import (
    POINT_TARGET,
    EUSPlannerParameters,
    plan_inputs,
    plan_settings,
    probe_of,
    registration_settings,
    target_of,
)
from EUSPlannerLib.patient import Patient, prepare
from EUSPlannerLib.session import Session
from EUSPlannerLib.stored_plan import StoredPlan
from pancreasnav import eus
from pancreasnav.anatomy import Anatomy
from pancreasnav.anatomy.vocabulary import label_of
from pancreasnav.errors import InputError
from pancreasnav.eus.planning.describing import place
from pancreasnav.io.plan import replacing_plan
from pancreasnav.scene.jobs.job import Job, start_writing
from pancreasnav.scene.nodes.reading import anatomy_of, fingerprint
from pancreasnav.scene.samples import add_phantom
from pancreasnav.scene.widgets.module import ModuleLogic

_PRACTICE_LANDMARKS = 5


class EUSPlannerLogic(ModuleLogic):
    """`stored` holds the plan's nodes, `procedure` the real frames, and `practice` the simulated ones."""

    parameters_class = EUSPlannerParameters

    def __init__(self) -> None:
        super().__init__()
        self.stored = StoredPlan()
        self.procedure = Session("EUS registration")
        self.practice = Session("EUS practice", _("Practice: "))
        self._prepared: dict[str, Patient] = {}
        for event in (slicer.mrmlScene.EndCloseEvent, slicer.mrmlScene.EndImportEvent):
            slicer.mrmlScene.AddObserver(event, self._forget_scene, 1.0)

    @cached_property
    def parameters(self) -> Any:
        return self.getParameterNode()

    @property
    def patient(self) -> Patient | None:
        """The chosen segmentation as it is now, or None until it has been prepared."""
        try:
            return self._prepared.get(fingerprint(self.parameters.segmentation))
        except InputError:
            return None

    def choose(self, **parameters: Any) -> None:
        """Set parameters by name. A choice may be given as its text, and the target as a point list."""
        for name, value in parameters.items():
            if name == "target" and not isinstance(value, str):
                self.parameters.target_point, value = value, POINT_TARGET
            try:
                kind = type(self.parameters.getValue(name))
                self.parameters.setValue(name, kind(value) if issubclass(kind, Enum | float) else value)
            except (TypeError, ValueError) as error:
                raise InputError(_("{} cannot be {!r}: {}").format(name, value, error)) from error
        self.mark_plan_if_stale()

    def checked_target(self) -> str | list[float]:
        target = target_of(self.parameters)
        if isinstance(target, str) and target not in self._anatomy():
            raise InputError(_("The segmentation has no {}. Choose another target.").format(label_of(target)))
        return target

    def start_preparing(self) -> Job:
        anatomy, key = self._anatomy(), fingerprint(self.parameters.segmentation)

        def keep(patient: Patient) -> Patient:
            self._prepared = {key: patient}
            return patient

        return Job(partial(prepare, anatomy, probe_of(self.parameters)), then=keep)

    def ready(self) -> Patient:
        return self.patient or self.start_preparing().wait()

    def start_sample(self) -> Job:
        return Job(tasks.make_sample, then=self._add_sample)

    def load_sample(self) -> None:
        self.start_sample().wait()

    def start_plan(self) -> Job:
        parameters, inputs = self.parameters, self._plan_inputs()

        def keep(made: tasks.MappedPlan) -> StoredPlan:
            self.stored.store(made, inputs)
            self.mark_plan_if_stale()
            return self.stored

        task = partial(tasks.make_plan, self._anatomy(), self.checked_target(), plan_settings(parameters))
        return Job(task, then=keep)

    def plan(self, **parameters: Any) -> StoredPlan:
        self.choose(**parameters)
        return self.start_plan().wait()

    def plan_changes(self) -> list[str]:
        """The inputs that differ from those of the stored plan, which is out of date if there are any."""
        earlier = self.stored.results.data.get("inputs", {})
        return [name for name, value in self._plan_inputs().items() if earlier.get(name) != value]

    def mark_plan_if_stale(self) -> None:
        """Its nodes stay, so that undoing the change restores the plan, but their names warn of it."""
        if self.stored.results["plan"] is None:
            return
        try:
            is_stale = self.parameters.segmentation is None or bool(self.plan_changes())
        except InputError:
            is_stale = True
        self.stored.results.mark_out_of_date(is_stale)

    def start_export(self, folder: str | Path, report: bool = True) -> Job:
        if self.stored.plan is None or self.plan_changes():
            raise InputError(_("There is no plan for the present inputs. Plan first."))
        task = partial(tasks.export_plan, self.stored.plan, self._anatomy(), report)
        return start_writing(replacing_plan(folder), task)

    def export(self, folder: str | Path, report: bool = True) -> None:
        self.start_export(folder, report).wait()

    def add_frame(self, source: Any, index: int = 0, **calibration: Any) -> SceneFrame:
        """`source` is a file, a `Recording` or a volume node; `calibration` is as for `calibrate`."""
        if isinstance(source, str | Path):
            source = sources.Recording(source)
        pixels, facts = (
            source.picture(index) if isinstance(source, sources.Recording) else sources.of_volume(source)
        )
        return self.procedure.add_real(pixels, replace(facts, **calibration))

    def import_landmarks(self, path: str | Path, in_pixels: bool = False) -> list[SceneFrame]:
        """The frames that a landmark file went to. `in_pixels` means those of the current frame's picture."""
        return import_landmarks(self.procedure, Path(path), in_pixels, self.parameters.depth_mm)

    def practise(
        self, view: eus.View | None = None, seed: int | None = None, tracked: bool = False
    ) -> SceneFrame:
        """A simulated frame near this view, or anywhere. Unless `tracked`, it starts a new exercise."""
        parameters, rng = self.parameters, np.random.default_rng(seed)
        scanner, tracking = self.ready().scanner(probe_of(parameters)), registration_settings(parameters)
        if view is None:
            pose = scanner.random_pose(rng, _PRACTICE_LANDMARKS)
        else:
            pose = eus.missed(view.pose, rng, parameters.hand_mm, parameters.hand_degrees)
        picture = sources.of_simulation(
            scanner.picture(pose, seed=int(rng.integers(2**31))),
            pose=eus.missed(pose, rng, tracking.tracking_mm, tracking.tracking_degrees) if tracked else pose,
            true_pose=pose,
            made_from=self._simulation_key(),
            place=place(scanner.wall, scanner.wall.nearest(pose[:3, 3])),
        )
        if not tracked:
            self.practice.results.clear()
        return self.practice.add(*picture)

    def register(self, session: Session | None = None) -> eus.Fit:
        """Fit the session's clicks, and bring its transform nodes up to date."""
        session = session or self.procedure
        try:
            if not session.frames:
                raise InputError(_("There is no ultrasound frame. Add one first."))
            anatomy = self.ready().anatomy
            inputs = self._registration_inputs(session)
            if session.outcome is None or inputs != session.outcome.inputs or inputs != session.published:
                session.publish(self._fit(anatomy, session.together, inputs))
        except InputError:
            session.publish(None)
            raise
        assert session.outcome is not None
        return session.outcome.fit

    def withdraw_stale(self, sparing: Session | None = None) -> None:
        """Remove transforms whose inputs have changed, and frames simulated for another patient or probe."""
        self.mark_plan_if_stale()
        for session in (self.procedure, self.practice):
            try:
                for frame in session.frames:
                    if frame.facts.made_from not in (None, self._simulation_key()):
                        session.remove(frame)
                is_stale = session.published not in (None, self._registration_inputs(session))
            except InputError:
                is_stale = True
            if is_stale and session is not sparing:
                session.publish(None)

    def _forget_scene(self, *_event: object) -> None:
        self.__dict__.pop("parameters", None)
        self._prepared = {}
        self.procedure.outcome = self.practice.outcome = None

    def _fit(self, anatomy: Anatomy, frames: list[SceneFrame], inputs: str) -> Outcome:
        parameters = self.parameters
        landmarks = {frame.number: frame.landmarks() for frame in frames}
        clicked_here = not any(frame.facts.imported for frame in frames)
        fit = eus.register(
            anatomy,
            landmarks.values(),
            self.checked_target(),
            method=parameters.method.value,
            station=parameters.station.value or None,
            settings=replace(registration_settings(parameters), trust_axes=clicked_here),
            reference=next((frame.facts.true_pose for frame in frames if len(landmarks[frame.number])), None),
        )
        rows = {f.number: [row for row, click in enumerate(f.clicks) if click.used] for f in frames}
        return Outcome(fit, landmarks, rows, inputs)

    def _registration_inputs(self, session: Session) -> str:
        parameters = self.parameters
        inputs: list[object] = [
            fingerprint(parameters.segmentation),
            target_of(parameters),
            registration_settings(parameters),
        ]
        inputs += [parameters.method.value, parameters.station.value]
        for frame in session.together:
            clicks = [(click.structure, click.point.round(3).tolist(), click.used) for click in frame.clicks]
            inputs += [frame.number, frame.facts, clicks]
        return hashlib.sha256(json.dumps(inputs, default=vars).encode()).hexdigest()

    def _plan_inputs(self) -> dict[str, Any]:
        return {"segmentation": fingerprint(self.parameters.segmentation), **plan_inputs(self.parameters)}

    def _simulation_key(self) -> str:
        parameters = self.parameters
        return f"{fingerprint(parameters.segmentation)} {parameters.angle_degrees:g} {parameters.depth_mm:g}"

    def _anatomy(self) -> Anatomy:
        if self.parameters.segmentation is None:
            raise InputError(_("Choose a segmentation."))
        anatomy = anatomy_of(self.parameters.segmentation)
        return self.patient.anatomy if self.patient else anatomy

    def _add_sample(self, sample: tasks.Sample) -> None:
        nodes, parameters, probe = add_phantom((sample.anatomy, sample.ct)), self.parameters, eus.Probe()
        parameters.segmentation, parameters.ct, parameters.target = nodes["segmentation"], nodes["ct"], "gtv"
        parameters.angle_degrees, parameters.depth_mm = probe.angle_degrees, probe.depth_mm
        self.withdraw_stale()
        if not self.procedure.frames:
            frame = self.procedure.add(
                *sources.of_simulation(sample.picture, made_from=self._simulation_key())
            )
            frame.take(sample.clicks)
