from concurrent.futures import ThreadPoolExecutor

from tests.support.api import problem
from tests.support.marks import on_both_databases

pytestmark = on_both_databases


def test_an_alias_remembers_every_move(server, client, retrained, name):
    path = f"/v1/models/{retrained}/aliases/{name}"
    first = client.set_alias(retrained, name, 1, reason="Approved")
    assert client.set_alias(retrained, name, 1) == first
    client.set_alias(retrained, name, "latest")
    assert client.version(retrained, name).version == 2
    assert server.get(path) in server.get(f"/v1/models/{retrained}/aliases")["items"]
    assert name in list(client.versions(retrained))[1].aliases
    assert server.http.delete(path, params={"reason": "Retired"}).status_code == 200

    moves = server.get(f"{path}/history")["items"]
    steps = [(move["previous_version"], move["version"], move["reason"]) for move in moves]
    assert steps == [(None, 1, "Approved"), (1, 2, None), (2, None, "Retired")]
    assert [server.get(path, as_of=move["created_at"]) for move in moves[:2]] == moves[:2]
    for missing in (path, f"{path}?as_of=2001-01-01", f"{path}x/history", f"/v1/models/{retrained}/trees/{name}"):
        problem(server.http.get(missing), 404, "alias_not_found")


def test_of_conditional_moves_from_one_place_one_wins(server, retrained, name):
    path = f"/v1/models/{retrained}/aliases/{name}"
    for version, expected in ((1, None), (2, 1)):
        body = {"version": version, "expected_version": expected}
        with ThreadPoolExecutor(6) as threads:
            answers = list(threads.map(lambda sent: server.http.put(path, json=sent), [body] * 6))
        assert sorted(answer.status_code for answer in answers) == [200, 409, 409, 409, 409, 409]
    refusal = server.http.delete(path, params={"expected_version": 1})
    problem(refusal, 409, "alias_moved")
    assert refusal.json()["current_version"] == 2
    assert len(server.get(f"{path}/history")["items"]) == 2


def test_an_alias_needs_a_free_name_and_a_real_version(server, retrained):
    def put(alias, version, model=retrained):
        return server.http.put(f"/v1/models/{model}/aliases/{alias}", json={"version": version})

    problem(put("latest", 1), 422, "invalid_request")
    problem(put("7", 1), 422, "invalid_request")
    problem(put("staging", True), 422, "invalid_request")
    problem(put("staging", 99), 404, "version_not_found")
    problem(put("staging", 1, "absent"), 404, "model_not_found")
