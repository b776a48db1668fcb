"""Users' files: one reader and one writer for CSV, TSV, JSON, JSON Lines, Parquet and xlsx."""
