"""A broker's place among others: joining, staying, leaving, and what it reports."""
