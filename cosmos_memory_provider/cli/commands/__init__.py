"""One module for each command, or family of commands. Each has `add_to(commands)`."""
