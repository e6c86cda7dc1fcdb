"""Where ultrasound frames are shown: far from the patient, so that nothing else in the scene crosses them."""

from pancreasnav.geometry.rigid import pose

LIGHT_BOX = pose(translation=(0.0, 0.0, 5000.0))
