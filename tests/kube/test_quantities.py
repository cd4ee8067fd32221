"""Quantities are read as the Kubernetes client reads them, without the cost of importing it."""

import os
import subprocess
import sys

import pytest
from kubernetes.utils import parse_quantity

from placement.kube import shapes


@pytest.mark.parametrize("suffix", ["", *"numkKMGTPE", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "e3", "E3", "e-2"])
def test_a_quantity_has_the_value_that_the_client_gives_it(suffix):
    for number in ("0", "1", "250", "1.5", ".5", "+3", "123456789012"):
        assert shapes.quantity(number + suffix) == parse_quantity(number + suffix)


@pytest.mark.parametrize("text", ["", "i", "Mi", "1i", "1ki", "1mi", "1MB", "1mm", "-1", "NaN", "Inf", "1e999999999E"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        shapes.quantity(text)


def test_a_command_starts_without_the_client(tmp_path):
    program = "import django, sys; django.setup(); import dashboard.management.base; print('kubernetes' in sys.modules)"
    environment = {**os.environ, "DJANGO_SETTINGS_MODULE": "dashboard.settings", "ZONEWISE_HOME": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "False\n"
