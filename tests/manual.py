"""Access to the code blocks in the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def get_code_blocks(page, heading):
    """Return the fenced code blocks under the second-level `heading` of `page`."""
    text = (ROOT / page).read_text(encoding="utf-8")
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
