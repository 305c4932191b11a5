"""The models that users write, and how they are fitted."""
