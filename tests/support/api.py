"""A test's side of the HTTP API."""

import json

import httpx

from tests.support import samples


class Api:
    """A server on a loopback port, with a client for it in `http`."""

    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)

    def log(self):
        return "Its log is on standard error."

    def submit(self, name, model=None, data=None, *, config=samples.QUICK, evaluation=None, **fields):
        """POST a distillation and return the response. Files are bytes; they default to the sample loan model's."""
        files = {"model": model or samples.loan_model(), "data": data or samples.loan_csv(), "evaluation": evaluation}
        fields = {name: value for name, value in (fields | {"config": config}).items() if value is not None}
        return self.http.post(
            f"/v1/models/{name}/distillations",
            files={role: (role, content) for role, content in files.items() if content is not None},
            data={name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()},
        )

    def finish(self, submission):
        """Wait for the job of a `submit` response, and return it however it ended."""
        assert submission.status_code == 202, submission.text
        job = self.get(f"/v1/jobs/{submission.json()['id']}", wait=280)
        assert job["status"] not in ("queued", "running"), self.log()
        return job

    def distil(self, name, *files, **fields):
        """Submit, wait, and return the job, which must have succeeded."""
        job = self.finish(self.submit(name, *files, **fields))
        assert job["status"] == "succeeded", (job, self.log()[-3000:])
        return job

    def explain(self, name, instances, ref="latest", **options):
        return self.post(f"/v1/models/{name}/trees/{ref}/explanations", instances=instances, **options)["explanations"]

    def get(self, path, /, **parameters):
        return _successful(self.http.get(path, params=parameters or None))

    def post(self, path, /, **body):
        return _successful(self.http.post(path, json=body or None))


def problem(response, status, code):
    """Check that a response is this problem document, and return its detail."""
    assert (response.status_code, response.json().get("code")) == (status, code), response.text
    is_for_kserve = "error" in response.json() and "content-type" not in response.request.headers
    assert response.headers["content-type"] == ("application/json" if is_for_kserve else "application/problem+json")
    assert response.json()["status"] == status
    return response.json()["detail"]


def _successful(response):
    assert response.is_success, response.text
    return response.json()
