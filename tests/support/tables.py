"""One table, written in each way that Sponge reads."""

import csv
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def as_csv(rows, separator=",", ending="\r\n", encoding="utf-8", above=""):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator, lineterminator=ending).writerows(rows)
    return (above + stream.getvalue()).encode(encoding)


def records_of(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def as_json_lines(rows, escaped=True):
    return "\n".join(json.dumps(one, ensure_ascii=escaped) for one in records_of(rows)).encode()


def as_json(rows, key=None):
    return json.dumps({key: records_of(rows)} if key else records_of(rows), indent=1).encode()


def as_parquet(rows):
    pq.write_table(pa.Table.from_pylist(records_of(rows)), stream := io.BytesIO())
    return stream.getvalue()


def as_workbook(rows, **other_sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, own in {**other_sheets, "Export": rows}.items():
        sheet = book.create_sheet(title)
        for row in own:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(stream := io.BytesIO())
    return stream.getvalue()
