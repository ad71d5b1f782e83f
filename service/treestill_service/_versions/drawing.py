"""Draws pictures and reports away from the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from cachetools import LRUCache

from treestill._render import Stamp, report_body, report_html
from treestill._tree import FrozenTree
from treestill_service._versions.catalogue import ServedVersion
from treestill_service._versions.queries.versions import version_document
from treestill_service._versions.standing import Standing

Drawn = TypeVar("Drawn")

# One thread, so that however many people open reports, explanations keep most of the process.
_thread = ThreadPoolExecutor(1, thread_name_prefix="drawing")
_reports: LRUCache[tuple[str, bool, tuple[str, ...]], str] = LRUCache(64 * 2**20, getsizeof=len)


async def draw(drawing: Callable[..., Drawn], *arguments: Any) -> Drawn:
    return await asyncio.get_running_loop().run_in_executor(_thread, drawing, *arguments)


async def drawn_report(served: ServedVersion, standing: Standing, *, whole_file: bool) -> str:
    concerns = tuple(concern.words for concern in standing.concerns)
    document = version_document(served.stored) | {"tree": served.tree.to_dict(), "concerns": concerns}
    return await draw(_report_markup, document, served.report, whole_file)


def onnx_file(tree: FrozenTree, stamp: Stamp) -> bytes:
    """Pass this to `draw`."""
    from treestill._render import export_onnx

    return export_onnx(tree, stamp)


def _report_markup(version: dict[str, Any], report: Any, whole_file: bool) -> str:
    """A version never changes, so the result is kept for as long as the same is known against it."""
    key = version["job_id"], whole_file, version["concerns"]
    markup = _reports.get(key) or (report_html if whole_file else report_body)(version, report)
    if len(markup) <= _reports.maxsize:
        _reports[key] = markup
    return markup
