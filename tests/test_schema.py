"""`sessiond schema` describes what the daemon really takes and sends."""

import json
import re

import pytest
from jsonschema import Draft7Validator

from sessiond.core.errors import SessiondError
from sessiond.core.version import __version__
from sessiond.server.handlers import METHODS
from tests.support.daemons import ROOT


@pytest.fixture
def document(sessiond):
    return json.loads(sessiond("schema").stdout)
