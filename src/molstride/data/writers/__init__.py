"""Records and the values added to them, written in the format that the file's name asks for."""

from molstride.data.writers.formats import distinct_columns, open_writer

__all__ = ["distinct_columns", "open_writer"]
