"""Random, scaffold and group splits.

Rows that must stay together share a name: a structure key, a scaffold or a group. The name and
the seed hash to a position in [0, 1), and the ratios cut that line in three. No other row has a
say, so a compound keeps its part as the file grows.
"""

import numpy as np

from molstride.data.hashing import hash_text, mix
from molstride.data.splits.rows import Rows

# What each kind of split keeps together, and advice for when there are too few of them.
KEPT_TOGETHER = {
    "random": ("usable compound", ""),
    "scaffold": ("scaffold", ""),
    "group": ("group", "Groups that share a compound count as one. "),
}


def row_positions(rows: Rows, kind: str, column: str, seed: int) -> np.ndarray:
    """Each row's position in [0, 1). Rows that must stay together have the same."""
    if kind == "group":
        return positions_of(_joined_groups(rows.cells(column), rows.keys), seed)
    if kind == "scaffold":
        from molstride.data.splits.scaffolds import benzene, scaffold_keys

        _, first, compound = np.unique(rows.keys, return_index=True, return_inverse=True)
        names = scaffold_keys([rows.records[row].structure for row in first.tolist()])[compound]
        # Benzene alone is up to a quarter of a set: by the luck of a seed it would swamp a part.
        return np.where(names == benzene(), 0, positions_of(names, seed))
    return positions_of(rows.keys, seed)


def positions_of(names: np.ndarray, seed: int) -> np.ndarray:
    return (mix(mix(names) ^ hash_text(str(seed))) >> np.uint64(11)) / 2.0**53


def _joined_groups(cells: list[str], keys: np.ndarray) -> np.ndarray:
    """A name for each row. Groups that share a compound get one; a row in none gets its key."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    hashes = {cell: hash_text(cell.casefold()) for cell in set(cells)}
    named = np.array([bool(cell) for cell in cells])
    groups = np.where(named, np.array([hashes[cell] for cell in cells], np.uint64), keys)
    nodes, ends = np.unique(np.r_[groups, keys], return_inverse=True)
    ends = ends.reshape(2, -1)
    links = coo_array((np.ones(len(keys)), (ends[0], ends[1])), shape=(len(nodes), len(nodes)))
    count, component = connected_components(links, directed=False)
    component = component[ends[0]]
    names = np.full(count, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(names, component[named], groups[named])
    return np.where(np.isin(component, component[named]), names[component], keys)
