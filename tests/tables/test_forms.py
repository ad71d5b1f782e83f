"""A table gives the same predictions however it was saved."""

import csv
import json
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from tests.blackbox.models import answers, zoo_files


def text(change=lambda content: content, encoding="utf-8", **options):
    def write(frame, path):
        path.write_bytes(change(frame.to_csv(**{"index": False} | options)).encode(encoding))

    return write


def changed(change):
    return lambda frame, path: change(frame).to_csv(path, index=False)


def with_blank_rows(content):
    lines = content.splitlines()
    return "\n".join(["", lines[0], "", *lines[1:9], "," * lines[0].count(","), "  ", *lines[9:], "", ""])


def with_total(frame):
    total = frame.select_dtypes("number").sum().to_frame("Total").T
    return pd.concat([frame, total]).to_csv()


def workbook(frame, path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the export"])
    sheet = book.create_sheet("Rows")
    for row in [["Quarterly report"], [], [None, *frame.columns]]:
        sheet.append(row)
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
        sheet.append([None, *row])
    book.save(path)


def plain_workbook(frame, path):
    with path.open("wb") as file:
        frame.to_excel(file)


TITLE = "Customer export, final\nPrinted on 3 May 2024\n\n"
FORMS = {
    "semicolons and decimal commas": text(sep=";", decimal=","),
    "semicolons and decimal points": text(sep=";"),
    "quoted decimal commas": text(decimal=","),
    "tabs": text(sep="\t"),
    "tabs and decimal commas": text(sep="\t", decimal=","),
    "pipes": text(sep="|"),
    "sep line": text(lambda content: f"sep=;\n{content}", sep=";"),
    "BOM before a quoted header": text(encoding="utf-8-sig", quoting=csv.QUOTE_ALL),
    "CRLF": text(lineterminator="\r\n"),
    "CR": text(lineterminator="\r"),
    "title rows": text(lambda content: TITLE + content),
    "padded title rows": text(lambda content: f"Report;;;;\nYear;2024;;;\n;;;;\n{content}", sep=";", decimal=","),
    "blank rows": text(with_blank_rows),
    "index column": text(index=True),
    "index column saved twice": text(index=True, index_label="Unnamed: 0"),
    "separator at the end of each line": text(lambda content: content.replace("\n", ",\n")),
    "space after each separator": text(lambda content: content.replace(",", ", ")),
    "repeated header": text(lambda content: content + content.splitlines()[0]),
    "total row": lambda frame, path: path.write_text(with_total(frame)),
    "header case and spaces": changed(
        lambda frame: frame.rename(columns=lambda name: f" {name.replace('_', ' ').title()} ")
    ),
    "whole numbers as 3.0": changed(lambda frame: frame.astype(dict.fromkeys(frame.select_dtypes("int"), float))),
    "exponents": text(float_format="%.12E"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "parquet with an index": lambda frame, path: frame.set_axis(frame.index.to_numpy() ** 2).to_parquet(path),
    "parquet with other types": lambda frame, path: frame.astype("category").to_parquet(path),
    "xlsx": plain_workbook,
    "xlsx with a title and a notes sheet": workbook,
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "json lines": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json with NaN in a wrapper": lambda frame, path: path.write_text(json.dumps({"rows": frame.to_dict("records")})),
    "json by columns": lambda frame, path: frame.to_json(path),
    "json split": lambda frame, path: frame.to_json(path, orient="split"),
}
NAMED_FORMS = {
    "reordered columns": changed(lambda frame: frame.iloc[:, ::-1]),
    "extra columns": changed(lambda frame: frame.assign(note='says "no"; twice,\nloudly', other="1,234")),
}
IN_MEMORY = {
    "frame": lambda frame: frame,
    "nullable frame": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype(object),
    "records": lambda frame: frame.to_dict("records"),
    "columns": lambda frame: frame.to_dict("list"),
    "array": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
    "arrow": pa.Table.from_pandas,
}
NAMED, UNNAMED = "sklearn_missing_values", "lightgbm_binary_nan"


@cache
def clean(name):
    model, data = zoo_files(name)
    return model, pd.read_csv(data), answers(model, data)[0]


@pytest.mark.parametrize(
    ("name", "form"),
    [(name, form) for name in (NAMED, UNNAMED) for form in FORMS]
    + [("sklearn_named_inputs", form) for form in [*NAMED_FORMS, "whole numbers as 3.0", "header case and spaces"]],
)
def test_saved_forms(name, form, tmp_path):
    model, frame, expected = clean(name)
    (FORMS | NAMED_FORMS)[form](frame, tmp_path / "upload")
    np.testing.assert_array_equal(answers(model, tmp_path / "upload")[0], expected)


@pytest.mark.parametrize("form", IN_MEMORY)
def test_forms_in_memory(form):
    model, frame, expected = clean(NAMED)
    np.testing.assert_array_equal(answers(model, IN_MEMORY[form](frame))[0], expected)


def test_a_file_without_a_header_loses_no_row(tmp_path):
    model, frame, expected = clean(UNNAMED)
    frame.to_csv(tmp_path / "upload", index=False, header=False)
    outputs, _, warnings = answers(model, tmp_path / "upload")
    np.testing.assert_array_equal(outputs, expected)
    assert "read as data" in warnings
