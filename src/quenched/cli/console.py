"""Notes and progress bars, which go to standard error; help text; and the frame of a LaTeX document."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LATEX_DOCUMENT = """\
\\documentclass{article}
\\usepackage{amsmath, amssymb}
\\begin{document}

%s

\\end{document}"""


class HelpFormatter(argparse.RawDescriptionHelpFormatter):
    """Keep the layout of descriptions and examples, and leave room for long option names."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=30)


def note(text: str = "") -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(label: str, unit: str = "step") -> Iterator[Callable[[int, int], None]]:
    """Give a `progress(done, total)` callback. Its bar shows in a terminal, once the work has taken half a second."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return

    from tqdm import tqdm

    with tqdm(desc=label, unit=unit, file=sys.stderr, leave=False, delay=0.5, dynamic_ncols=True) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield progress
