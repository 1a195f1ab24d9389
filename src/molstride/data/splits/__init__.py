"""Which rows train, validate and test."""

from molstride.data.splits.folds import make_folds
from molstride.data.splits.methods import make_split, parse_method
from molstride.data.splits.parts import PARTS, TEST, TRAIN, VAL
from molstride.data.splits.permutation import qm9_split

__all__ = ["PARTS", "TEST", "TRAIN", "VAL", "make_folds", "make_split", "parse_method", "qm9_split"]
