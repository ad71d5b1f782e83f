"""The further fits that a report needs, on a bounded number of rows and two at a time."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import numpy as np

from treestill._base.arrays import Indices
from treestill._base.config import Config
from treestill._blackbox.signature import BlackBox
from treestill._fit.fitting import fit_tree
from treestill._fit.tuning.sizing import Recipe, with_copies_together
from treestill._report.copies import Repeats
from treestill._report.rows import Rows, Stream
from treestill._tables.schema import Schema
from treestill._tree.frozen import FrozenTree

_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000
_ROWS_HOWEVER_WIDE = 2_000
_MOST_SYNTHETIC_ROWS = 3_000
_RESAMPLED_SHARE = 0.8
_MANY_COPIES = 0.05
_SMALLEST_SCALED_LEAF = 20
_WITHOUT_FINE_TUNING = Recipe(search_rows=3_000, refines=False)
_FOR_A_CHALLENGER = Recipe(search_rows=3_000)
_THREADS = 2
_SECONDS_BETWEEN_REPORTS = 0.25


def originals_of(rows: Rows) -> Indices | None:
    """Return the row that each is a copy of, or None if there are too few copies to flatter a figure."""
    repeats = Repeats.of(rows.columns)
    return repeats.originals if repeats.is_copy.mean() > _MANY_COPIES else None


class Refitter:
    """Fits other trees to `rows`, a sample of the fitting rows. No result depends on the order of the fits."""

    def __init__(self, train: Rows, schema: Schema, config: Config, black_box: BlackBox) -> None:
        self.schema, self.config = schema, config
        self._train, self._black_box = train, black_box
        self.rows = train.first(max(min(_MOST_ROWS, _MOST_CELLS // len(schema.features)), _ROWS_HOWEVER_WIDE))
        self.resampled_rows = min(len(self.rows), max(round(_RESAMPLED_SHARE * len(train)), 1))
        self.synthetic_rows = min(config.synthetic_rows or 0, _MOST_SYNTHETIC_ROWS)
        self._originals = originals_of(train) if config.stability_runs else None
        self._abandoned = threading.Event()

    def resampled(self, run: int) -> FrozenTree:
        """Refit with the version's own settings. Rows are not repeated, as tests and validation assume."""
        rng = Stream.STABILITY.of(self.config.seed).spawn(run + 1)[run]
        if self._originals is None:
            chosen = rng.choice(len(self._train), self.resampled_rows, replace=False)
        else:
            # Drawn one by one, some copy of nearly every row would be in every refit, and the refits would agree.
            order = with_copies_together(rng.permutation(len(self._train)), self._originals)
            chosen = np.sort(order[: self.resampled_rows])
        return self._fit_alike(self._train.take(chosen), seed=int(rng.integers(2**32)))

    def resized(self, max_leaves: int) -> FrozenTree:
        """Refit with the version's own settings but for the number of leaves."""
        return self._fit_alike(self.rows, max_leaves=max_leaves)

    def other_kind(self, **settings: Any) -> FrozenTree:
        """Fit another kind of model to the real rows alone."""
        config = Config(cutoff=self.config.cutoff, seed=self.config.seed, synthetic_rows=0, **settings)
        return self._fit(self.rows, config, _FOR_A_CHALLENGER)

    def scaled_leaf_size(self, rows: int) -> int:
        """Return the `min_samples_leaf` that is about the same share of `rows` as the version's is of its own."""
        own = self.config.min_samples_leaf or 1
        return max(math.ceil(own * rows / len(self._train)), min(own, _SMALLEST_SCALED_LEAF))

    @contextmanager
    def pool(self) -> Iterator[ThreadPoolExecutor]:
        """Threads to fit in. An error, such as a cancellation raised by a progress callback, ends their fits."""
        with ThreadPoolExecutor(_THREADS, thread_name_prefix="treestill-refit") as pool:
            try:
                yield pool
            except BaseException:
                self._abandoned.set()
                pool.shutdown(cancel_futures=True)
                raise

    def _fit_alike(self, rows: Rows, **settings: Any) -> FrozenTree:
        settings |= {"synthetic_rows": self.synthetic_rows, "min_samples_leaf": self.scaled_leaf_size(len(rows))}
        return self._fit(rows, self.config.model_copy(update=settings), _WITHOUT_FINE_TUNING)

    def _fit(self, rows: Rows, config: Config, recipe: Recipe) -> FrozenTree:
        predict = None if self.config.score_columns else self._black_box.predict
        return fit_tree(
            rows.columns,
            rows.outputs,
            self.schema,
            config,
            black_box=predict,
            progress=self._go_on,
            recipe=recipe,
            originals=originals_of(rows),
        ).tree

    def _go_on(self, share: float) -> None:
        if self._abandoned.is_set():
            raise CancelledError


def await_all(futures: Sequence[Future[Any]], progress: Callable[[float], None]) -> None:
    """Wait for the fits, reporting from this thread. The first error is raised."""
    pending = set(futures)
    while pending:
        progress(1 - len(pending) / len(futures))
        done, pending = wait(pending, _SECONDS_BETWEEN_REPORTS)
        for future in done:
            future.result()
