"""More models than `LIVE_MODELS` take turns, in processes that are forked from a warm one."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

from tests.platform.watching import all_end, model_processes
from tests.support import samples
from treestill import Limits
from treestill._base.config import Config
from treestill._blackbox.connecting import connect
from treestill_service._versions import black_boxes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only there are they forked.")
THIS = SimpleNamespace(descendants=lambda: psutil.Process().children(recursive=True))


def test_thirty_models_at_once_keep_to_the_limit_and_to_their_own_answers(monkeypatch, unforked_models):
    def fetch_file(_database, number, path):
        path.write_bytes(samples.loan_model("regression", float(number)))
        return path

    monkeypatch.setattr(black_boxes, "fetch_file", fetch_file)
    box, _ = connect(
        samples.loan_model("regression"), pd.DataFrame(samples.loan_rows(200, 0)), Config().resolved(), Limits()
    )
    box.close()
    row = {
        one.name: np.array([samples.ROW[one.name]], float if one.is_number else object) for one in box.signature.columns
    }
    boxes, others, seen = (
        black_boxes.BlackBoxes(SimpleNamespace(live_models=3, limits=Limits()), None),
        {*model_processes(THIS)},
        [],
    )

    def running():
        return {*model_processes(THIS)} - others

    def answer(number):
        version = SimpleNamespace(stored=SimpleNamespace(id=number, model_sha256=number), signature=box.signature)
        with boxes.asking(version) as ask:
            output = ask(row).item()
            with boxes._changed:  # No place changes hands during the count.
                seen.append(len(running()))
        return output

    with contextlib.closing(boxes), ThreadPoolExecutor(30) as threads:
        answers = np.array([*threads.map(answer, range(30))])
        assert answers - answers[0] == pytest.approx(np.arange(30) * samples.ROW["debt"], abs=1e-4)
        assert max(seen) == 3

        [nursery] = {process.parent() for process in running()}
        assert {process.rlimit(psutil.RLIMIT_AS)[1] for process in running()} == {Limits().model_memory_bytes}
        for process in (crashed := [*running(), nursery]):
            process.kill()
        all_end(crashed)
        assert [*threads.map(answer, range(30))] == answers.tolist()
        last = [*running(), running().pop().parent()]
    all_end(last)
