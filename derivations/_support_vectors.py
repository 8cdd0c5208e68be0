"""A support vector machine on five examples, solved by trying every set of active constraints."""

from itertools import combinations

import mpmath as mp

FEATURES = [[2, 0, 1, 0, 0], [0, 2, 0, 1, 0], [1, 0, -1, 0, 2], [6, -1, 3, 1, 1], [-1, 1, 0, -2, 1]]
LABELS = [1, -1, 1, 1, -1]
EXAMPLES = range(len(LABELS))
TEST_FEATURES = [[1, 2, -1, 3, 1], [2, -1, 0, 1, 4]]


def gram(rows, columns):
    return mp.matrix([[mp.fdot(a, b) for b in columns] for a in rows])


def _subsets(examples):
    return (subset for size in range(1, len(examples) + 1) for subset in combinations(examples, size))


def weights(examples=EXAMPLES, shifts=(0,) * 5, centre=(0,) * 5, likelihood=lambda margins: min(margins) >= 1):
    """The primal problem: the w nearest to `centre` whose margins y_i (w . psi_i + shift_i) are allowed."""
    centre, candidates = mp.matrix(centre), []
    for active in _subsets(examples):
        rows = mp.matrix([FEATURES[i] for i in active])
        gaps = mp.matrix([LABELS[i] - shifts[i] for i in active]) - rows * centre
        w = centre + rows.T * mp.lu_solve(rows * rows.T, gaps)
        if likelihood([LABELS[i] * (mp.fdot(FEATURES[i], w) + shifts[i]) + mp.sqrt(mp.eps) for i in examples]):
            candidates.append(w)
    return min(candidates, key=lambda w: mp.norm(w - centre))


def dual_objective(alpha):
    """B.13."""
    signed = mp.matrix([a * y for a, y in zip(alpha, LABELS, strict=True)])
    return (signed.T * gram(FEATURES, FEATURES) * signed)[0] / 2 - sum(alpha)


def multipliers():
    """The minimiser of B.13 over alpha >= 0: the best of its stationary points on the faces of that cone."""
    candidates = []
    for free in _subsets(EXAMPLES):
        rows = [[LABELS[i] * value for value in FEATURES[i]] for i in free]
        solved = dict(zip(free, mp.lu_solve(gram(rows, rows), [1] * len(free)), strict=True))
        if min(solved.values()) >= 0:
            candidates.append([solved.get(i, mp.mpf(0)) for i in EXAMPLES])
    return min(candidates, key=dual_objective)
