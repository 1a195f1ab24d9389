"""Atomic writes, storage by URL, and worker processes."""
