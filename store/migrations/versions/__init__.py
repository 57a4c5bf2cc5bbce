"""One file for each revision of the schema, in order. A released one is never edited."""
