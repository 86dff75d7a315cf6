"""The best dependency tree, with crossing arcs allowed (Chu and Liu 1965; Edmonds 1967)."""

import numpy as np


def _cycle(heads: np.ndarray) -> np.ndarray:
    """The nodes of a cycle, or none. Node 0 is its own head."""
    reached = heads
    for _ in range(len(heads).bit_length()):  # after this many doublings, every walk is at node 0 or on a cycle
        reached = reached[reached]
    cycle = [int(reached.max())] if reached.any() else []
    while cycle and heads[cycle[-1]] != cycle[0]:
        cycle.append(int(heads[cycle[-1]]))
    return np.array(cycle, np.int64)


def _best_heads(scores: np.ndarray) -> np.ndarray:
    """Each cycle of best heads is merged into one node, until none is left. Then they are opened again."""
    merges = []
    while len(cycle := _cycle(heads := scores.argmax(1))):
        rest = np.delete(np.arange(len(scores)), cycle)
        into = scores[cycle][:, rest] - scores[cycle, heads[cycle]][:, None]
        out_of = scores[rest][:, cycle]
        merges.append((rest, cycle, heads[cycle], cycle[into.argmax(0)], cycle[out_of.argmax(1)]))
        scores = np.block([[scores[rest][:, rest], out_of.max(1)[:, None]], [into.max(0), -np.inf]])
    for rest, cycle, within, entries, exits in reversed(merges):
        opened = np.zeros(len(rest) + len(cycle), np.int64)
        opened[rest] = np.where(heads[:-1] == len(rest), exits, rest[np.minimum(heads[:-1], len(rest) - 1)])
        opened[cycle] = within
        opened[entries[heads[-1]]] = rest[heads[-1]]
        heads = opened
    return heads


def best_tree(scores: np.ndarray) -> np.ndarray:
    """The heads (T,) with the highest total and one root. `scores[n - 1, h]` (T, T + 1) is for head h of word n."""
    graph = np.full((len(scores) + 1,) * 2, -np.inf)
    graph[1:] = scores
    np.fill_diagonal(graph, -np.inf)
    graph[0, 0] = 0
    heads = _best_heads(graph)[1:]
    if np.count_nonzero(heads == 0) > 1:  # make a second root cost more than it can gain (Stanojević and Cohen 2021)
        graph[1:, 0] -= 1 + len(scores) * np.ptp(graph[np.isfinite(graph)])
        heads = _best_heads(graph)[1:]
    return heads
