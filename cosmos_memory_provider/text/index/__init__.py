"""Terms and signatures. What these return is stored, so a change to it is a change of format."""
