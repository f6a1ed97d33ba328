"""The guards that text passes before it is kept: secrets, dangerous instructions and time limits."""
