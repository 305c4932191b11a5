"""The one progress bar."""

from tqdm import tqdm


def progress(description: str, total: int, shown: bool) -> tqdm:
    """A bar on standard error that appears only once the work has taken a second."""
    return tqdm(desc=description, total=total, disable=not shown, delay=1, leave=False)
