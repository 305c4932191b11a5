"""Build the manual as a site, in ``site/``: ``uv run --group docs python docs/build.py``.

Pages are written to be read in the repository, and link to files outside ``docs/``. This gathers them all in one
folder, points the links at the copies, and runs Zensical, which fails on a link that leads nowhere.
"""

import posixpath
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GATHERED = ROOT / "build" / "manual"
RENAMED = {"README.md": "index.md", "LICENSE": "licence.md", "examples/data/README.md": "examples/data.md"}
PAGES = ("*.md", "LICENSE", "docs/**/*.md", "examples/**/*.md", "examples/**/*.py")


def page_of(source: str) -> str:
    """The path in the site of a file in the repository."""
    return RENAMED.get(source) or re.sub(r"\.py$", ".md", source.removeprefix("docs/"))


def markdown_of(source: str) -> str:
    text = (ROOT / source).read_text(encoding="utf-8")
    if not source.endswith(".md"):
        return f"# {source}\n\n````{'python' if source.endswith('.py') else 'text'}\n{text}````\n"

    def moved(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), link[1]))
        return "](" + posixpath.relpath(page_of(target), posixpath.dirname(page_of(source)) or ".")

    text = re.sub(r"\]\((?!http|#)([^)#\s]+)(?=[)#])", moved, text)
    # For a bar in a table's code, GitHub needs a backslash, which Python-Markdown would show.
    return re.sub(r"`[^`\n]*`", lambda code: code[0].replace(r"\|", "|"), text)


def main() -> int:
    shutil.rmtree(GATHERED, ignore_errors=True)
    shutil.copytree(ROOT / "docs", GATHERED, ignore=shutil.ignore_patterns("*.py", "templates"))
    for path in (path for pattern in PAGES for path in ROOT.glob(pattern)):
        source = path.relative_to(ROOT).as_posix()
        page = GATHERED / page_of(source)
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(markdown_of(source), encoding="utf-8")
    return subprocess.call([sys.executable, "-m", "zensical", "build", "--clean", "--strict"], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
