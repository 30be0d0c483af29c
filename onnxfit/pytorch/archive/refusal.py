"""Saying which part of a .pt2 file is not on the allow-list."""

from __future__ import annotations

_LONGEST_QUOTE = 80


class UntrustedError(Exception):
    """Its text ends the sentence "it holds ..."."""

    def __init__(self, what: str, text: object = None) -> None:
        quote = ascii(text)
        if len(quote) > _LONGEST_QUOTE:
            quote = f"{quote[:_LONGEST_QUOTE]}..."
        super().__init__(what if text is None else f"{what}: {quote}")
