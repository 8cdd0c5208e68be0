"""Running pdflatex on a page."""

import re
import subprocess


def complaints(document, folder):
    (folder / "page.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "page.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    log = (folder / "page.log").read_text(encoding="latin-1")
    return re.findall(r"^(?:!|Overfull|Missing character|.*Warning).*", log, re.MULTILINE) or run.returncode


def article(body, width=345):
    preamble = rf"\documentclass{{article}}\usepackage{{amsmath, amssymb}}\setlength{{\textwidth}}{{{width}pt}}"
    return f"{preamble}\\begin{{document}}\n{body}\n\\end{{document}}"
