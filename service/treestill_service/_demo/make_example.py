"""Makes the demo's tables and models. The applicants and the decisions on them are synthetic.

Run it from a checkout, whose development dependencies it needs: python service/treestill_service/_demo/make_example.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

_TRAINING_ROWS, _REFERENCE_ROWS, _LATER_ROWS = 60_000, 3_000, 1_500


def _applicants(random: np.random.Generator, count: int) -> pd.DataFrame:
    standing = random.normal(size=count)
    columns = {
        "income": np.exp(random.normal(10.8 + 0.15 * standing, 0.35)).round(-2).astype(int),
        "debt_to_income": random.beta(3, 6, count).round(2),
        "credit_score": random.normal(690 + 40 * standing, 45).clip(450, 850).astype(int),
        "years_employed": random.gamma(2, 3.5, count).clip(0, 40).astype(int),
        "late_payments": random.poisson(np.exp(-0.7 - 0.5 * standing)),
        "home": random.choice(["mortgage", "own", "rent"], count, p=[0.4, 0.2, 0.4]),
        "region": random.choice(["east", "north", "south", "west"], count),
    }
    return pd.DataFrame(columns)


def _outcomes(random: np.random.Generator, rows: pd.DataFrame) -> pd.Series:
    """Debt counts for more with a low score, and a renter's job counts for more than an owner's."""
    log_odds = (
        -1.6
        + np.where(rows.credit_score < 660, 1.2 + 9 * (rows.debt_to_income - 0.33), 1.5 * (rows.debt_to_income - 0.33))
        + np.where(rows.home == "rent", 1.6 - 0.16 * rows.years_employed, 0)
        - 0.008 * (rows.credit_score - 690)
        - 0.8 * np.log(rows.income / 50_000)
        + 0.4 * rows.late_payments
    )
    return (random.logistic(size=len(rows)) < log_odds).map({True: "declined", False: "approved"})


def _trained(rows: pd.DataFrame) -> bytes:
    inputs = rows.drop(columns=["region", "outcome"])
    inputs = inputs.astype(dict.fromkeys(inputs.columns, np.float32) | {"home": object})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["home"]), remainder="passthrough")
    model = make_pipeline(encoder, GradientBoostingClassifier(n_estimators=150, random_state=0))
    model.fit(inputs, rows["outcome"])
    return bytes(to_onnx(model, inputs[:1], name="loans", target_opset=17).SerializeToString())


def _main() -> None:
    random, here = np.random.default_rng(0), Path(__file__).parent
    rows = _applicants(random, _TRAINING_ROWS + _REFERENCE_ROWS)
    rows["outcome"] = _outcomes(random, rows)
    (here / "loans.onnx").write_bytes(_trained(rows[:_TRAINING_ROWS]))
    rows[_TRAINING_ROWS:].to_csv(here / "loans.csv", index=False, lineterminator="\n")

    # A downturn: incomes fall, and debts rise.
    rows = _applicants(random, _TRAINING_ROWS + _LATER_ROWS)
    rows["income"] = (0.8 * rows["income"]).round(-2).astype(int)
    rows["debt_to_income"] = (1.2 * rows["debt_to_income"]).round(2)
    rows["outcome"] = _outcomes(random, rows)
    (here / "retrained.onnx").write_bytes(_trained(rows[:_TRAINING_ROWS]))
    later = rows[_TRAINING_ROWS:].copy()
    later.insert(0, "application", [f"{number + 1:07}" for number in range(_LATER_ROWS)])
    later.to_csv(here / "later.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    _main()
