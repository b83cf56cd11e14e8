import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_example_forgets_a_customer(warm_workers, capsys):
    runpy.run_path(str(EXAMPLES / "forget_a_customer.py"))
    out = capsys.readouterr().out
    assert "Version 2 predicts: yes\nVerified: True\nVersion 1 answers 410" in out
