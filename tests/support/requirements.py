"""Reads what pyproject.toml declares."""

import tomllib

from packaging.requirements import Requirement

from tests.support.daemons import ROOT


def declared():
    """Every requirement of the product and its extras, but not of its tests."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lists = [extras[name] for name in extras.keys() - {"dev", "fuzz"}]
    return [Requirement(line) for lines in [project["dependencies"], *lists] for line in lines]


def applies(requirement):
    return not requirement.marker or requirement.marker.evaluate()
