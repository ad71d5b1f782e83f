"""Opens a worksheet of an xlsx workbook."""

import re
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
import openpyxl

from treestill._base.errors import ConfigError, DataError, LimitError, TreestillError, proposing
from treestill._base.wording import listed, quoted
from treestill._tables.blank_cells import BlankCells
from treestill._tables.files import File, open_binary, size_of
from treestill._tables.grid import Grid, Layout, Rows, first_rows
from treestill._tables.grid_header import expected_names_in
from treestill._tables.grid_table import open_grid
from treestill._tables.raw import RawTable, Request

# openpyxl holds a row, a shared string or the styles whole. Excel's widest row has some 50,000 tags.
_MOST_TAGS_AT_ONCE = 400_000
_NEXT_PIECE = re.compile(rb"<(?:\w{1,20}:)?(?:row|si)[\s/>]")
_NEVER_READ = re.compile(r"xl/(calcChain|pivotCache|externalLinks|media|embeddings|model|drawings|charts/|comments)")


def open_workbook(file: File, request: Request) -> RawTable:
    with _reading(), open_binary(file) as binary, zipfile.ZipFile(binary) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise DataError("The table is a zip archive but not an xlsx workbook. Save it as xlsx or CSV.")
        request.check_unpacked(sum(member.file_size for member in archive.infolist()), size_of(file))
        for name in archive.namelist():
            if not _NEVER_READ.match(name):
                _refuse_bloat(archive, name)
        with _workbook(file) as workbook:
            sheet = _choose_sheet(workbook, request)
            has_others = len(workbook.worksheets) > 1 and request.config.sheet is None
        grid = Grid(
            partial(_rows, file, sheet, BlankCells(archive, sheet)), partial(np.array, dtype=object), separated=False
        )
    notes = [f"The workbook has several sheets, and {quoted(sheet)} was read."] if has_others else []
    return open_grid(grid, request, notes)


def _refuse_bloat(archive: zipfile.ZipFile, name: str) -> None:
    tags = 0
    with archive.open(name) as member:
        while block := member.read(2**16):
            starts_a_piece = name not in ("xl/styles.xml", "xl/workbook.xml") and _NEXT_PIECE.search(block)
            if (tags := block.count(b"<") + (0 if starts_a_piece else tags)) > _MOST_TAGS_AT_ONCE:
                raise LimitError(
                    f"The workbook has more styles, or more cells in one row, than Excel allows (in {quoted(name)}). "
                    "Copy the table to a new workbook, or save it as CSV."
                )


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except TreestillError:
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, the XML parser or anywhere in openpyxl.
        raise DataError("The xlsx workbook is damaged or incomplete. Save it again, or save it as CSV.") from error


@contextmanager
def _workbook(file: File) -> Iterator[Any]:
    with _reading(), open_binary(file) as binary:  # Given a path, openpyxl would judge it by its suffix.
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which hold no cells.
            workbook = openpyxl.load_workbook(binary, read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            yield workbook


def _rows(file: File, sheet: str, blanks: BlankCells, _layout: Layout | None) -> Rows:
    with _workbook(file) as workbook:
        yield from blanks.filled(_sheet_rows(workbook[sheet]))


def _sheet_rows(sheet: Any) -> Generator[list[Any], None, None]:
    sheet.reset_dimensions()  # Some writers declare a range that leaves rows out.
    for row in sheet.iter_rows(values_only=True):
        yield ["" if cell is None else cell for cell in row]


def _choose_sheet(workbook: Any, request: Request) -> str:
    titles = [sheet.title for sheet in workbook.worksheets]
    if request.config.sheet is not None:
        if request.config.sheet not in titles:
            raise ConfigError(
                f"Config key 'sheet': the workbook has no sheet {quoted(request.config.sheet)}, only {listed(titles)}."
            )
        return request.config.sheet
    scores = {sheet.title: _score(sheet, request) for sheet in workbook.worksheets}
    best = [title for title in titles if scores[title] == max(scores.values())]
    if len(best) > 1 and scores[best[0]][0]:
        raise ConfigError(
            f"The workbook has tables on the sheets {listed(best)}. Choose one.",
            "needs_hint",
            **proposing(*({"sheet": title} for title in best)),
        )
    return best[0]


def _score(sheet: Any, request: Request) -> tuple[bool, bool, int, bool]:
    rows = [row for _, row in first_rows(_sheet_rows(sheet))]
    names = max((expected_names_in(row, request.expected_keys) for row in rows), default=0)
    is_table = sum(len(row) - row.count("") > 1 for row in rows) > 2
    return bool(rows), sheet.sheet_state == "visible", names, is_table
