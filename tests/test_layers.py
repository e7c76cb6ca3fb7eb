"""Imports run one way: flemingviot, then mcmc, then cluster."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("package", "forbidden"), [("mcmc", "flemingviot"), ("cluster", "flemingviot|mcmc")]
)
def test_a_package_imports_nothing_to_its_left(package, forbidden):
    files = list((Path(__file__).parents[1] / package).rglob("*.py"))
    pattern = re.compile(rf"^\s*(from|import) ({forbidden})\b", re.MULTILINE)
    assert files
    assert [file.name for file in files if pattern.search(file.read_text(encoding="utf-8"))] == []
