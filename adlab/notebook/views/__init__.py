"""The compiler's stages as plain data, for the explorer to draw."""
