"""pandas columns, where they meet values that may need a derivative."""
