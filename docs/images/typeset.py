"""Make the pictures of typeset equations in this folder. It needs pdflatex, and pdftoppm from Poppler.

python docs/images/typeset.py
"""

import subprocess
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

import quenched as qn

PICTURES = {
    "soft-svm": qn.derive("C*Max(0, 1 - y*f)", estimator="map"),
    "logistic": qn.derive("log(1 + exp(-y*f))"),
}
DOCUMENT = r"\documentclass{article}\usepackage{amsmath, amssymb}\pagestyle{empty}\begin{document}%s\end{document}"

for name, theory in PICTURES.items():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "page.tex").write_text(DOCUMENT % theory.latex(steps=False), encoding="utf-8")
        subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["pdftoppm", "-r", "130", "-gray", "-singlefile", "page.pdf", "page"], cwd=folder, check=True)
        with Image.open(Path(folder, "page.pgm")) as page:
            ink = page.crop(ImageOps.invert(page).getbbox())
        ImageOps.expand(ink, 20, "white").save(Path(__file__).with_name(f"{name}.png"), optimize=True)
