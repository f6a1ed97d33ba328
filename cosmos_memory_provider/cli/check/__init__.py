"""The cases of `cosmos-memory check`, and what they run on."""
