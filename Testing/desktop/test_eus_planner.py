from Testing.desktop.application import ROOT


def test_the_self_tests_and_the_manual_s_examples(in_slicer):
    in_slicer("module", "EUSPlanner", ROOT / "docs/reference/slicer-eus.md")
