"""Arrays with a row per round."""

import numpy as np
from numpy.typing import ArrayLike


def as_rows(objects: ArrayLike, messages: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Both as 2-D integer arrays of one height. A 1-D array is read as a single column."""
    first, second = (array[:, None] if array.ndim == 1 else array for array in map(np.asarray, (objects, messages)))
    for array in (first, second):
        if array.ndim != 2 or (array.size and array.dtype.kind not in "iub"):
            raise ValueError(f"expected integers with a row per round, not {array.dtype} of shape {array.shape}")
    if len(first) != len(second):
        raise ValueError(f"there are {len(first)} objects but {len(second)} messages")
    return first, second


def row_ids(rows: np.ndarray) -> np.ndarray:
    """Number the distinct rows from 0, in their sorted order.

    >>> row_ids(np.array([[2, 1], [1, 5], [2, 1]])).tolist()
    [1, 0, 1]
    """
    order = np.lexsort(rows.T[::-1])
    ids = np.zeros(len(rows), dtype=np.int64)
    ids[order[1:]] = np.cumsum((rows[order[1:]] != rows[order[:-1]]).any(1))
    return ids


def first_of_each(meanings: np.ndarray, messages: np.ndarray) -> np.ndarray:
    """The rounds in which a pair of a meaning and a message first occurs."""
    return np.unique(np.stack([row_ids(meanings), row_ids(messages)], 1), axis=0, return_index=True)[1]
