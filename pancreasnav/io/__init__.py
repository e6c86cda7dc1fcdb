"""Files in and out. LPS coordinates exist only in here."""
