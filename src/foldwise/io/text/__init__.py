"""Read text, Excel, Parquet and R files as rows of cells."""
