"""DICOM, through pydicom, which is slow to import and so is loaded only for these files."""
