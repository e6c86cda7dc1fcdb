import pytest

import pancreasnav as pn

STRUCTURES = ("stomach", "duodenum", "kidney_left", "gtv")


@pytest.fixture(scope="package")
def build_command(tmp_path_factory):
    """`pancreasnav build` on a small cohort, short of its output and its workers."""
    folder = tmp_path_factory.mktemp("commands") / "cohort"
    pn.io.write_cohort(pn.phantom.cohort(3, 2, spacing=2.5, structures=STRUCTURES), folder)
    return ["build", str(folder), "--preset", "quick", "--no-cache", "--structures", *STRUCTURES]
