"""The typed, structured IR that every stage of the compiler reads and writes."""
