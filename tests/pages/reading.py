"""Reading pages and filling in forms without a browser."""

import html
import json
import re

from tests.support import samples

EXPLAIN = "/models/loans/trees/1/explain"


def words(response, status=200):
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def fields(**changes):
    """The form of a model of `samples.loan_table`."""
    row = samples.ROW | changes
    values = (json.dumps(value) if name == "home" else value for name, value in row.items())
    return {f"feature-{index}": value for index, value in enumerate(values)}


def values_of(response, name):
    """The values of the controls with this name."""
    return [html.unescape(value) for value in re.findall(f'name="{name}" value="([^"]*)"', response.text)]
