"""Writing a table in each format that Sponge reads, and summarizing what was read."""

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
    return "\n".join(json.dumps(row, ensure_ascii=escaped) for row in records_of(rows)).encode()


def as_json(rows, key=None):
    return json.dumps({key: records_of(rows)} if key else records_of(rows), indent=1).encode()


def as_parquet(rows):
    pq.write_table(pa.Table.from_pylist(records_of(rows)), stream := io.BytesIO())
    return stream.getvalue()


def as_workbook(rows, **other_sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, sheet_rows in {**other_sheets, "Export": rows}.items():
        sheet = workbook.create_sheet(title)
        for row in sheet_rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    workbook.save(stream := io.BytesIO())
    return stream.getvalue()


def summary(notes):
    return [(note.id, note.text, [code.text for code in note.codes]) for note in notes]


def categories(read, *cells, **settings):
    """Read a note for each cell of codes, and return each note's categories as one string."""
    rows = [["text", "codes"], *([f"note {n}", cell] for n, cell in enumerate(cells))]
    return [" ".join(sorted(note.categories)) for note in read(as_csv(rows), **settings)]
