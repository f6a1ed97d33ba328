"""The extractors, which read a batch of turns and propose memories."""
