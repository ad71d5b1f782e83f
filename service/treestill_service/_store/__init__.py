"""The database: its tables, and the queries on them. Functions take a connection, so that callers own transactions."""
