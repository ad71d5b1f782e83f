import numpy as np
import pandas as pd
import pytest

from treestill import ConfigError, distill
from treestill._base.config import Config


def test_null_is_the_default_of_every_key():
    assert Config.parse(dict.fromkeys(Config.model_fields)) == Config()
    with pytest.raises(ConfigError, match="Did you mean 'max_leaves'"):
        Config.parse({"max_leafs": None})


def test_other_spellings_give_the_same_config():
    loose = Config.parse({"max_depth": 3.0, "gamma": 1.0, "group_by": "sex", "inputs": {"X": "age"}})
    exact = Config.parse({"max_depth": 3, "gamma": 1, "group_by": ["sex"], "inputs": {"X": ["age"]}})
    assert loose.model_dump_json() == exact.model_dump_json()


@pytest.mark.parametrize("settings", [{"max_depth": 3.5}, {"seed": True}, {"holdout": "0.2"}, {"classes": [0, "a"]}])
def test_a_wrong_value_is_named_once(settings):
    with pytest.raises(ConfigError) as refusal:
        Config.parse(settings)
    assert str(refusal.value).count(f"Config key '{next(iter(settings))}'") == 1


def test_columns_are_named_without_regard_to_case_and_spaces():
    frame = pd.DataFrame({"Floor Area": np.arange(200.0), "ROOMS": np.arange(200) % 3})

    def run(**roles):
        return distill(lambda rows: rows["Floor Area"] * rows["ROOMS"], frame, algorithm="slim", **roles)

    loose = run(split_features=["rooms"], leaf_features=["floor_area"], categorical=["rooms"])
    assert loose.tree == run(split_features=["ROOMS"], leaf_features=["Floor Area"], categorical=["ROOMS"]).tree
    assert loose.config["leaf_features"] == ["Floor Area"]
    with pytest.raises(ConfigError, match=r"'room', which is not a feature\. The nearest name is 'ROOMS'"):
        run(split_features=["room"])
