import subprocess
import sys

import numpy as np
import pytest

from treestill import DataError, LimitError, Limits
from treestill._tables.column import Column
from treestill._tables.instances import InstanceReader

READER = InstanceReader(
    [
        Column(name="Annual income", type="float", range=(-3e38, 3e38)),
        Column(name="calls", type="integer", accepts_missing=False),
        Column(name="garden", type="float", is_flag=True),
        Column(name="home", type="text", known_levels=["own", "rent", "NA", "3"]),
    ],
    Limits(instances=3),
)
CLEAN = {"Annual income": 1500.5, "calls": 3, "garden": 1, "home": "rent"}


@pytest.mark.parametrize(
    "instance",
    [
        CLEAN | {"customer": [7]},
        {"HOME": "rent", "annual_income": "1500,5", " Calls": "3.0", "Garden": "yes"},
        CLEAN | {"Annual income": " 1,500.50 ", "calls": 3.0, "garden": True},
        [1500.5, 3, 1, "rent"],
    ],
)
def test_names_and_values_as_in_a_table(instance):
    batch = READER.read([instance])
    assert (batch.rows, batch.warnings) == ([CLEAN], {})


def test_missing_values():
    batch = READER.read([dict.fromkeys(CLEAN), CLEAN | {"Annual income": "NA", "home": "NA"}, CLEAN | {"home": 3.0}])
    assert batch.rows[0] == dict.fromkeys(CLEAN)
    np.testing.assert_array_equal(batch.columns["Annual income"], [np.nan, np.nan, 1500.5])
    assert batch.columns["home"].tolist() == [None, "NA", "3"]
    assert "'calls' is missing" in batch.warnings[0]["calls"]


def test_an_unknown_level_is_named_beside_the_known_one():
    warnings = READER.read([CLEAN, CLEAN | {"home": "Rent"}]).warnings
    assert list(warnings) == [1]
    assert "'Rent' (it knows 'rent')" in warnings[1]["home"]


@pytest.mark.parametrize(
    ("instance", "message"),
    [
        ({"Annual income": 1, "cals": 3, "garden": 1, "home": "own"}, "'calls' is absent. The nearest name is 'cals'"),
        ({"Annual income": 1, "calls": 3, "garden": 1, "Home": "own", "HOME": "rent"}, "could each be 'home'"),
        (CLEAN | {"Annual income": "high"}, "'Annual income': 'high' is not a number"),
        (CLEAN | {"Annual income": True}, "is not a number"),
        (CLEAN | {"Annual income": [1]}, "is not a number"),
        (CLEAN | {"Annual income": "1,234"}, "could be 1.234 or 1234"),
        (CLEAN | {"Annual income": 1e39}, "outside what the model's input can hold"),
        (CLEAN | {"Annual income": 10**400}, "not finite"),
        (CLEAN | {"calls": 2.5}, "not a whole number"),
        (CLEAN | {"home": {"kind": "own"}}, "is not text"),
        (CLEAN | {"home": "\ud800"}, "is not text"),
        ([1, 2], "a list of 4 values"),
    ],
)
def test_what_is_refused(instance, message):
    with pytest.raises(DataError, match=rf"instances\[1\]: .*{message}"):
        READER.read([CLEAN, instance])


def test_too_many_instances():
    with pytest.raises(LimitError, match="4 instances, and the limit is 3"):
        READER.read([CLEAN] * 4)


def test_serving_imports_no_file_reader():
    script = (
        "import sys; from treestill._tables import InstanceReader; from treestill._blackbox import reopen;"
        "print({'pandas', 'pyarrow', 'openpyxl', 'onnx', 'onnxruntime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
