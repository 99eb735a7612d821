"""Section 4.3's binary program: give masks labels so that the counts hold at the least cost.

With at least as many masks as objects, each label gets exactly its count. With fewer, every mask
gets a label, and no label more than its count.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytally.core.errors import ImageError
from skytally.core.extras import require

_LARGEST_MATRIX = 20_000_000


class Assignment(NamedTuple):
    """Pairs of a row and a column of the similarity matrix."""

    masks: NDArray[np.intp]
    labels: NDArray[np.intp]


def assign(
    similarity: NDArray[np.float64], counts: Sequence[int], solver: Literal["assignment", "pulp"]
) -> Assignment:
    """`similarity` is (masks, labels), and `counts` has one number per label."""
    capped = np.array([min(count, len(similarity)) for count in counts], np.intp)
    if not capped.any():
        return Assignment(np.empty(0, np.intp), np.empty(0, np.intp))
    solve = _as_binary_program if solver == "pulp" else _as_linear_assignment
    if len(similarity) * capped.sum() > _LARGEST_MATRIX:
        solve = _as_linear_program
    return solve(1 - similarity, capped)


def _as_linear_assignment(cost: NDArray[np.float64], counts: NDArray[np.intp]) -> Assignment:
    """With one column per counted object, the program is a rectangular assignment problem."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and `vote` never needs it

    label_of_object = np.repeat(np.arange(len(counts)), counts)
    masks, objects = linear_sum_assignment(cost[:, label_of_object])
    return Assignment(masks, label_of_object[objects])


def _as_linear_program(cost: NDArray[np.float64], counts: NDArray[np.intp]) -> Assignment:
    """For a whole scene, with a variable for each mask and label. Its vertices are all binary."""
    from scipy import optimize, sparse

    masks, labels = cost.shape
    of_a_mask = sparse.kron(sparse.eye(masks), np.ones((1, labels)))
    of_a_label = sparse.kron(np.ones((1, masks)), sparse.eye(labels))
    rows: Any = sparse.vstack([of_a_mask, of_a_label])
    # Every pair gains something, so as many are made as the counts allow.
    solved = optimize.linprog(
        (cost - cost.max() - 1).ravel(),
        A_ub=rows,
        b_ub=np.append(np.ones(masks), counts).tolist(),
        bounds=(0, 1),
        method="highs-ipm",
    )
    if not solved.success or solved.x is None:
        raise ImageError(f"the solver failed ({solved.message}); give counts for smaller scenes")
    return Assignment(*np.nonzero(np.reshape(solved.x, cost.shape) > 0.5))


def _as_binary_program(cost: NDArray[np.float64], counts: NDArray[np.intp]) -> Assignment:
    require("pulp", "highspy")
    import pulp

    masks, labels = range(len(cost)), np.flatnonzero(counts).tolist()
    program = pulp.LpProblem("matching", pulp.LpMinimize)
    x = {
        (i, j): program.add_variable(f"x_{i}_{j}", cat="Binary") for i, j in product(masks, labels)
    }
    program += pulp.lpSum(float(cost[pair]) * chosen for pair, chosen in x.items())
    for i in masks:
        program += pulp.lpSum(x[i, j] for j in labels) <= 1
    enough_masks = len(masks) >= counts.sum()
    for j in labels:
        assigned, count = pulp.lpSum(x[i, j] for i in masks), int(counts[j])
        program += assigned == count if enough_masks else assigned <= count
    if not enough_masks:
        program += pulp.lpSum(x.values()) == len(masks)

    status = pulp.LpStatus[program.solve(pulp.HiGHS(msg=False, gapRel=0, gapAbs=0))]
    if status != "Optimal":
        raise ImageError(f"the solver ended as {status!r}; try --set match.solver=assignment")
    pairs = np.array([pair for pair, chosen in x.items() if chosen.value() > 0.5], np.intp)
    return Assignment(pairs[:, 0], pairs[:, 1])
