"""How often the theory misses a simulation on the benchmark tables, and how often it warns when it does.

python benchmarks/accuracy.py [--write]
"""

import argparse
import itertools
import warnings
from typing import Any

import numpy as np
from cases import load
from pages import markdown, rewrite

import quenched as qn

REGRESSION = ("boston", "yacht", "wine_red", "abalone", "pumadyn8nm", "california")
CLASSIFICATION = ("sonar", "pima", "wisconsin", "ionosphere")
GROUPS = {
    "Gaussian, noise 0.1": (REGRESSION, "gaussian", {"noise": 0.1}),
    "Gaussian, noise 0.01": (REGRESSION, "gaussian", {"noise": 0.01}),
    "Gaussian, noise 0.001": (REGRESSION, "gaussian", {"noise": 0.001}),
    "Huber": (REGRESSION, "huber", {"C": 10.0, "delta": 0.3}),
    "Probit": (CLASSIFICATION, "probit", {}),
    "Hinge, C = 1": (CLASSIFICATION, "hinge", {"C": 1.0}),
    "Hard margin": (CLASSIFICATION, "hard_margin", {}),
}
SIZES = (10, 25, 70, 180)
WIDTHS = (0.5, 1.5)
ROWS = 1600
REPEATS = 400


def compare(group: str, table: str, width: float) -> list[dict[str, Any]]:
    """Theory and simulation at each size, with a length scale of `width` times the root of the number of inputs."""
    _, likelihood, parameters = GROUPS[group]
    pool = load(table)
    rows = np.random.default_rng(0).permutation(len(pool))[:ROWS]
    pool = qn.Pool(pool.X[rows], pool.y[rows])
    problem = {"kernel": qn.kernels.RBF(width * pool.X.shape[1] ** 0.5), "parameters": parameters}
    curve = qn.learning_curve(likelihood, pool, SIZES, **problem)
    simulation = qn.simulate(likelihood, pool, SIZES, repeats=REPEATS, variances=False, **problem)
    points = []
    for i, solution in enumerate(curve):
        unit, limit = (1.0, 0.02) if pool.binary else (simulation.test_error[i], 0.1)
        gap = (solution.test_error - simulation.test_error[i]) / unit
        points.append(
            {
                "case": f"{group}; {table}; width {width}; m = {solution.size:g}",
                "gap": gap,
                "shown": f"{gap:+.3f}" if pool.binary else f"{gap:+.0%}",
                "miss": abs(gap) > max(limit, 2 * simulation.test_error_se[i] / unit),
                "spread": solution.spread,
                "warned": bool(solution.warnings),
                "band": solution.test_error_std / simulation.test_error_std[i],
            }
        )
    return points


def summary(group: str, points: list[dict[str, Any]]) -> list[object]:
    """One line of the table."""
    misses, others = ([point for point in points if point["miss"] == missed] for missed in (True, False))
    median = np.median([abs(point["gap"]) for point in points])
    low, high = np.quantile([point["band"] for point in points], [0.1, 0.9])
    return [
        group,
        len(points),
        f"{median:.3f}" if GROUPS[group][0] is CLASSIFICATION else f"{median:.1%}",
        len(misses),
        sum(point["spread"] > 0.5 for point in misses),
        sum(point["warned"] for point in misses),
        sum(point["warned"] for point in others),
        f"{low:.2f} to {high:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--write", action="store_true", help="put the tables into docs/accuracy.md")
    write = parser.parse_args().write
    warnings.simplefilter("ignore", qn.TheoryWarning)
    lines, silent = [], []
    for group, (tables, _, _) in GROUPS.items():
        points = [point for case in itertools.product(tables, WIDTHS) for point in compare(group, *case)]
        lines.append(summary(group, points))
        silent += [[p["case"], p["shown"], f"{p['spread']:.2f}"] for p in points if p["miss"] and not p["warned"]]
    headers = [
        "Model",
        "Points",
        "Median gap",
        "Misses",
        "with spread > 0.5",
        "with any warning",
        "False alarms",
        "Band",
    ]
    tables = {"warnings": markdown(headers, lines), "silent": markdown(["Case", "Gap", "Spread"], silent)}
    print(*tables.values(), sep="\n\n")
    if write:
        rewrite("accuracy.md", tables)


if __name__ == "__main__":
    main()
