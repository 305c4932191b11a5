"""Distribution families, one per file."""
