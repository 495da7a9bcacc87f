"""Rows from any kind of table. Messages give a file and a row, and never what a cell holds."""
