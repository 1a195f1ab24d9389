"""Files, pipes and Python objects, opened as streams of records."""

from molstride.data.readers.columns import find_column
from molstride.data.readers.formats import expected_rows, open_source
from molstride.data.readers.objects import from_objects
from molstride.data.readers.options import ReadOptions

__all__ = ["ReadOptions", "expected_rows", "find_column", "from_objects", "open_source"]
