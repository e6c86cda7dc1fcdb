def test_the_self_tests_the_manual_s_examples_and_dicom(in_slicer):
    in_slicer("deform")
