"""Lay out figure labels: truncated on the page, in full in an enlarged exported figure."""

import html
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from foldwise.report.formatting import replace_unprintable
from foldwise.report.style import FONT_SIZE

_CHARACTER_WIDTHS = (
    dict.fromkeys("abcdeghknopqsuvxyz0123456789_$#?LJ–−", 0.56)
    | dict.fromkeys("ABCDEFGHKNOPQRSTUVXYZw&", 0.74)
    | dict.fromkeys("ijlftI .,:;!'|/\\[]‘’", 0.28)
    | dict.fromkeys('r()-"*²`{}', 0.36)
    | dict.fromkeys("mMW%@…", 0.95)
)


def estimate_text_width(text: str, size: float = FONT_SIZE) -> float:
    """Return a slight overestimate of the width of `text` in Arial, in points."""
    return size * sum(
        _CHARACTER_WIDTHS.get(char) or (1.2 if unicodedata.east_asian_width(char) in "WF" else 0.75)
        for char in text
    )


class TruncatedText(str):
    """A truncated string that retains its full text."""

    full_text: str


def truncate_to_width(text: str, max_width: float, size: float = FONT_SIZE) -> str:
    """Truncate `text` to `max_width` points in the middle, as long names often differ at an end."""
    text = shortened = replace_unprintable(text)
    character_count = min(len(text), int(max_width / size / 0.28))
    while character_count > 1 and estimate_text_width(shortened, size) > max_width:
        character_count -= 1
        tail_count = character_count // 3
        shortened = f"{text[: character_count - tail_count]}…{text[len(text) - tail_count :]}"
    if shortened == text:
        return text
    truncated = TruncatedText(shortened)
    truncated.full_text = text
    return truncated


class BoundingBox(NamedTuple):
    """A rectangle in SVG coordinates: points from the figure's upper left corner."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Label:
    """A text label, positioned in SVG coordinates."""

    text: str
    x: float
    y: float
    anchor: str
    size: float
    colour: str
    is_bold: bool
    is_vertical: bool
    is_axis_label: bool
    """Axis labels move with the edge when the figure is enlarged."""

    @property
    def svg(self) -> str:
        attributes = f'font-size="{self.size:g}" fill="{self.colour}" text-anchor="{self.anchor}"'
        if self.is_bold:
            attributes += ' font-weight="bold"'
        if self.is_vertical:
            attributes += f' transform="rotate(-90 {self.x:.2f} {self.y:.2f})"'
        content = html.escape(replace_unprintable(self.text), quote=False)
        return f'<text x="{self.x:.2f}" y="{self.y:.2f}" {attributes}>{content}</text>'

    @property
    def bounding_box(self) -> BoundingBox:
        """The extent, padded at both ends. That of a horizontal label has zero height."""
        length = estimate_text_width(self.text, self.size) * (1.1 if self.is_bold else 1)
        before = length * {"start": 0, "middle": 0.5, "end": 1}[self.anchor]
        before, after = before + 1, length - before + 1
        if self.is_vertical:
            return BoundingBox(self.x - self.size, self.y - after, self.x, self.y + before)
        return BoundingBox(self.x - before, self.y, self.x + after, self.y)


def expand_labels(labels: Sequence[Label], bounds: BoundingBox) -> tuple[list[Label], BoundingBox]:
    """Return `labels` with their full text, and `bounds` enlarged to contain them."""
    inner_labels = [_restore_full_text(label) for label in labels if not label.is_axis_label]
    # Row and column labels expand left and down, so the axis labels shift by as much.
    end_anchored = [label for label in labels if label.anchor == "end"] or labels
    truncated_box = _compute_bounding_box(end_anchored)
    expanded_box = _compute_bounding_box([_restore_full_text(label) for label in end_anchored])
    x_shift = expanded_box.left - truncated_box.left
    y_shift = expanded_box.bottom - truncated_box.bottom
    axis_labels = [
        _shift_axis_label(label, x_shift, y_shift) for label in labels if label.is_axis_label
    ]
    total_box = _compute_bounding_box(inner_labels + axis_labels)
    return inner_labels + axis_labels, BoundingBox(
        min(total_box.left, bounds.left + x_shift),
        min(total_box.top, bounds.top),
        max(total_box.right, bounds.right),
        max(total_box.bottom, bounds.bottom + y_shift),
    )


def _shift_axis_label(label: Label, x_shift: float, y_shift: float) -> Label:
    """Expand and shift an axis label. A truncated one moves further, to avoid overlaps."""
    if isinstance(label.text, TruncatedText) and label.is_vertical:
        x_shift -= 1.5 * label.size
    elif isinstance(label.text, TruncatedText):
        label = replace(label, x=2, anchor="start")
    if label.is_vertical:
        return replace(_restore_full_text(label), x=label.x + x_shift)
    return replace(_restore_full_text(label), y=label.y + y_shift)


def _restore_full_text(label: Label) -> Label:
    if isinstance(label.text, TruncatedText):
        return replace(label, text=label.text.full_text)
    return label


def _compute_bounding_box(labels: Sequence[Label]) -> BoundingBox:
    lefts, tops, rights, bottoms = zip(*(label.bounding_box for label in labels), strict=True)
    return BoundingBox(min(lefts), min(tops), max(rights), max(bottoms))
