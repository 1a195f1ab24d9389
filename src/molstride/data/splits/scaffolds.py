"""Bemis-Murcko scaffolds as hashes, blind to atom order, salts, charges and stereo."""

from collections.abc import Sequence

import numpy as np
from rdkit import Chem

from molstride.data.featurisers.identity import key
from molstride.data.graph import DOUBLE, Graph
from molstride.data.hashing import mix
from molstride.data.records import Structure
from molstride.data.structures import parse

_CHUNK = 1024
_ROUNDS = 24


def scaffold_keys(structures: Sequence[Structure]) -> np.ndarray:
    """uint64 [structures]. A molecule without rings is its own scaffold."""
    chunks = (structures[start : start + _CHUNK] for start in range(0, len(structures), _CHUNK))
    graphs = (Graph([_parent(parse(structure)) for structure in chunk]) for chunk in chunks)
    return np.concatenate([_hash(graph, _scaffold_atoms(graph)) for graph in graphs])


def benzene() -> np.uint64:
    return scaffold_keys([Structure("c1ccccc1")])[0]


def _parent(mol: Chem.Mol) -> Chem.Mol:
    """The fragment that the structure key stands for; of a true mixture, the largest."""
    if len(Chem.GetMolFrags(mol)) == 1:
        return mol
    fragments = Chem.GetMolFrags(mol, asMols=True)
    whole, *keys = key(Graph([mol, *fragments]))["key"].values.tolist()
    ranks = [
        (own == whole, fragment.GetNumHeavyAtoms(), own)
        for fragment, own in zip(fragments, keys, strict=True)
    ]
    return fragments[ranks.index(max(ranks))]


def _scaffold_atoms(graph: Graph) -> np.ndarray:
    """bool [atoms]: rings, the chains between them, and atoms doubly bonded to either."""
    atom, neighbour, kind = graph.edges
    kept = np.ones(len(graph.owner), bool)
    while (ends := kept & (graph.count_edges(kept[neighbour]) < 2)).any():
        kept &= ~ends
    kept[atom[kept[neighbour] & (kind == DOUBLE)]] = True
    return kept | (np.bincount(graph.owner, kept) == 0)[graph.owner]


def _hash(graph: Graph, kept: np.ndarray) -> np.ndarray:
    """A Weisfeiler-Lehman hash of each molecule's `kept` atoms."""
    inside = kept[graph.edges[0]] & kept[graph.edges[1]]
    atom, neighbour, kind = (array[inside] for array in graph.edges)
    # Ring sizes tell apart what neighbourhoods cannot, such as decalin and bicyclopentyl.
    bond = mix(graph.smallest_ring[inside] * 4 + kind)
    state = mix(graph.element)
    for _ in range(_ROUNDS):
        np.add.at(state, atom, mix(state[neighbour] ^ bond))
        state = mix(state)
    hashes = np.zeros(len(graph.sizes), np.uint64)
    np.add.at(hashes, graph.owner[kept], state[kept])
    return hashes
