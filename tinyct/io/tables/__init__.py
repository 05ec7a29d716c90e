"""The table reader: a file, a pipe or a Python list becomes rows with named columns.

bytes -> lines (text.py) -> cells (delimited.py, records.py, parquet_xlsx.py) -> the header (header.py)
-> a Table (table.py) -> the columns that a command needs (columns.py). docs/data.md states the rules.
"""
