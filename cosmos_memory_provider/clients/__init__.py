"""Reaching models and accounts: settings, the credential, embedders and structured output."""
