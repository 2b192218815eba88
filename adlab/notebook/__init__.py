"""What users see in a notebook: the magics, the stages as plain data, and the explorer."""
