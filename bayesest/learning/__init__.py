"""Classification, and the choice of a model's complexity."""
