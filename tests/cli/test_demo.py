import pytest

from quenched.cli import main


def test_the_demo_shows_its_three_parts_and_keeps_an_existing_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quenched-demo.png").write_text("mine", encoding="utf-8")
    assert main(["demo", "--repeats", "5"]) == 0
    shown = capsys.readouterr().out
    assert "delta_Q_hat = m/(G + noise)" in shown
    assert shown.count("-0.095460651890821120886023923583") == 2
    assert "20*" in shown
    assert (tmp_path / "quenched-demo.png").read_text(encoding="utf-8") == "mine"
    assert (tmp_path / "quenched-demo-2.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("options", [["--repeats", "1"], ["--seed", "-1"], ["--plot", "absent/a.png"], ["--plot", "a"]])
def test_bad_options_stop_it_before_any_work(options, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", *options]) == 2
    assert not capsys.readouterr().out
    assert not list(tmp_path.iterdir())
