"""What is stored as it was given: history, state and the bytes of artifacts."""
