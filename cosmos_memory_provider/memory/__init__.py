"""Recording turns, learning memories from them, and editing and forgetting those."""
