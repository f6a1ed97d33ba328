"""The framework's side. Only this package knows about agents, sessions and runs."""
