"""One function for each change. It returns the records to write and the reply, or raises."""
