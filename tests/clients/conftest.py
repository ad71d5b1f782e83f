import pytest

from tests.support import samples


@pytest.fixture
def furnished(deployment):
    """A server with a record of most kinds, and in `ids` those that routes ask for."""
    server, model = deployment.serve(), "/v1/models/loans"
    job = server.distil("loans", tags={"build": "1"})
    server.distil("loans", samples.loan_model(debt_effect=1.0), promote="live")
    [explanation] = server.explain("loans", [samples.ROW], "1", prediction_ids=["loan-1042"])
    server.explain("loans", samples.loan_rows(50), "1", prediction_ids=["erased"] + [None] * 49, black_box=False)
    server.post("/v1/erasures", prediction_id="erased", reason="Asked")
    server.post(f"{model}/trees/1/gates", checks=[{"metric": "holdout.agreement", "min": 0.5}])
    server.post(f"{model}/trees/1/approvals", decision="approved")
    server.http.put(f"{model}/reason-codes", json={"codes": [{"code": "R1", "columns": ["age"], "text": "Age"}]})
    evaluation = server.http.post(f"{model}/trees/1/evaluations", files={"data": samples.loan_csv(seed=3)}).json()
    hold = server.post("/v1/holds", prediction_id="loan-1042", reason="Dispute")
    records = {"jobs": job, "explanations": explanation, "evaluations": evaluation, "holds": hold}
    server.ids = {kind: record["id"] for kind, record in records.items()}
    return server
