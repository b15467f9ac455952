import runpy
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sprinkler", "to 0.00"),
        ("asia", "if no one smoked: 0.010"),
        ("diagnosis", "differs from the true graph in 0 edges"),
    ],
)
def test_an_example_runs(name, words, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "picture.png")])
    runpy.run_path(Path(__file__).parents[1] / "examples" / f"{name}.py", run_name="__main__")
    assert words in capsys.readouterr().out
