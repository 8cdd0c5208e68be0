"""Deriving, tidying and printing each catalogue entry, against `import sympy`.

python benchmarks/printing.py [--write]
"""

import compileall
import json
import subprocess
import sys

from pages import markdown, rewrite

import quenched as qn

RUNS = 3
FRESH_PROCESS = """
import json, sys, time
start = time.process_time()
import sympy
importing = time.process_time() - start
import numpy, scipy.special
start = time.process_time()
import quenched
theory = quenched.derive(sys.argv[1])
theory.text(), theory.latex()
print(json.dumps((time.process_time() - start) / importing))
"""


def ratio(name: str) -> float:
    """The median over fresh processes, each of which times both."""
    command = [sys.executable, "-c", FRESH_PROCESS, name]
    found = [json.loads(subprocess.run(command, capture_output=True, check=True).stdout) for _ in range(RUNS)]
    return sorted(found)[RUNS // 2]


if __name__ == "__main__":
    compileall.compile_dir(qn.__path__[0], quiet=1)  # as pip does, and has done for SymPy
    ratios = {name: ratio(name) for name in qn.catalogue}
    ranked = sorted(ratios, key=ratios.__getitem__)
    picks = {"Quickest": ranked[0], "Median": ranked[len(ranked) // 2], "Slowest": ranked[-1]}
    table = markdown(
        ["", "Entry", "Time over that of `import sympy`"],
        [(word, f"`{name}`", f"{ratios[name]:.1f}") for word, name in picks.items()],
    )
    print(table)
    if "--write" in sys.argv[1:]:
        rewrite("performance.md", {"printing": table})
