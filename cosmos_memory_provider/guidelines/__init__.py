"""What an agent learns about its job from its own runs."""
