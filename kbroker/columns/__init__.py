"""Records as Arrow columns, for tables, frames and exports alike."""
