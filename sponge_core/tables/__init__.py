"""Readers and writers of CSV, JSON, Parquet and xlsx tables.

`reader.read_rows` reads any of them. A message names a file and a row, and never quotes a cell.
"""
