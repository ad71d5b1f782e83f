"""Validity, changes and time beside DiCE's default method, on the models that have two classes."""

import contextlib
import io

import dice_ml
import numpy as np
import pandas as pd
from raiutils.exceptions import UserConfigValidationException

from benchmarks.reasons.subject import print_table, timed

ROWS, GRID = 30, 200


class Classifier:
    def __init__(self, subject):
        self.predict_proba = subject.ask

    def predict(self, frame):
        return self.predict_proba(frame).argmax(axis=1)


def is_one_change_enough(subject, row, wanted):
    """Try every level, and a fine grid of each number's own values."""
    for name in subject.names:
        values = np.unique(subject.reference[name].to_numpy(object))
        values = values[np.unique(np.linspace(0, len(values) - 1, GRID).astype(int))]
        if (subject.ask(pd.DataFrame([row] * len(values)).assign(**{name: values})).argmax(axis=1) == wanted).any():
            return True
    return False


def our_offer(subject, row, wanted):
    asked = {"target": subject.result.tree.classes[wanted], "mutable": {name: {} for name in subject.names}, "count": 1}
    offers = subject.result.explain([row], calls=0, counterfactuals=asked)[0]["counterfactuals"]
    return row | {change["feature"]: change["to"] for change in offers[0]["changes"]} if offers else None


def their_offer(dice, row, wanted):
    with (
        contextlib.suppress(UserConfigValidationException),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        found = dice.generate_counterfactuals(pd.DataFrame([row]), total_CFs=1, desired_class=wanted, random_seed=0)
        return found.cf_examples_list[0].final_cfs_df_sparse.iloc[0][list(row)].to_dict()
    return None


def judged(subject, rows, wanted, offers):
    """Return each row's number of changes, or NaN where the offer is absent or the black box does not bear it out."""

    def changes(row, target, offer):
        if offer is None or subject.ask(pd.DataFrame([offer])).argmax() != target:
            return np.nan
        return sum(
            offer[name] != row[name] if name in subject.levels else not np.isclose(float(offer[name]), row[name])
            for name in row
        )

    return np.array([*map(changes, rows, wanted, offers)])


def measure(subject):
    types = {name: object if name in subject.levels else float for name in subject.names}
    frame = subject.reference[subject.names].astype(types)
    rows = subject.test[subject.names].astype(types).head(ROWS).to_dict("records")
    wanted = (1 - subject.ask(pd.DataFrame(rows)).argmax(axis=1)).tolist()
    numbers = [name for name in subject.names if name not in subject.levels]
    data = dice_ml.Data(
        dataframe=frame.assign(_label=subject.ask(frame).argmax(axis=1)),
        continuous_features=numbers,
        outcome_name="_label",
    )
    dice = dice_ml.Dice(data, dice_ml.Model(model=Classifier(subject), backend="sklearn"), method="random")

    own, seconds = timed(lambda: [our_offer(subject, *asked) for asked in zip(rows, wanted, strict=True)])
    other, their_seconds = timed(lambda: [their_offer(dice, *asked) for asked in zip(rows, wanted, strict=True)])
    own, other = judged(subject, rows, wanted, own), judged(subject, rows, wanted, other)
    single = np.array([is_one_change_enough(subject, *asked) for asked in zip(rows, wanted, strict=True)])
    return {
        "Case": subject.name,
        "Valid": np.isfinite(own).mean(),
        "DiCE valid": np.isfinite(other).mean(),
        "Changes": np.nanmean(own),
        "DiCE changes": np.nanmean(other),
        "One, where enough": (own[single] == 1).mean() if single.any() else np.nan,
        "Times as fast": their_seconds / seconds,
    }


def compare(subjects):
    binary = [subject for subject in subjects if subject.result.tree.task == "binary"]
    print_table([*map(measure, binary)], [".0%", ".0%", ".2f", ".2f", ".0%", ".1f"])
