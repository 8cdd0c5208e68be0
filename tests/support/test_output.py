import pytest

import quenched as qn
from quenched.support.display import html_table, plot_text, text_table
from quenched.support.files import replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "curve.json"
    target.write_text("old", encoding="utf-8")
    with pytest.raises(RuntimeError), replacing(target) as temporary:
        temporary.write_text("half", encoding="utf-8")
        raise RuntimeError
    assert [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()] == ["old"]


def test_writing_follows_a_link_and_keeps_the_mode(tmp_path):
    target, link = tmp_path / "real", tmp_path / "link"
    target.write_text("old", encoding="utf-8")
    target.chmod(0o600)
    link.symlink_to(target)
    with replacing(link) as temporary:
        temporary.write_text("new", encoding="utf-8")
    assert (link.is_symlink(), target.read_text(encoding="utf-8"), target.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(qn.InputError, match="does not exist"), replacing(tmp_path / "no" / "file"):
        pass


def test_text_stays_text():
    assert "<b>" not in html_table(["<b>"], [["<b>"]])
    assert "\x1b" not in text_table(["\x1b[31m"], [[1.0]])
    assert plot_text("$x_") == r"\$x_"
