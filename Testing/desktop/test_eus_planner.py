def test_the_self_tests_and_the_manual_s_examples(in_slicer):
    in_slicer("module", "EUSPlanner")
