"""The parts of ``io.reader``: file formats, numbers and dates."""
