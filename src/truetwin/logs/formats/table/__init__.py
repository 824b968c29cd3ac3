"""Read CSV and Parquet tables as people save them."""
