"""Counts and users' labels, as messages, summaries and figures give them."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def shortened(label: Any, most: int = 40) -> str:
    """With an ellipsis where it was cut. Both ends stay, since long names often differ in one."""
    text = str(label)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


def name_states(labels: Iterable[Any], most: int = 8) -> str:
    """A short list for a message: "3, 7, 10" or "3, 7, ... (40 in all)"."""
    listed: Any = labels if hasattr(labels, "shape") else list(labels)
    text = ", ".join(map(shortened, listed[:most]))
    return text if len(listed) <= most else f"{text}, ... ({len(listed):,} in all)"


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not among the `known` ones."""
    known = list(known)
    by_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(wrong.lower(), by_case, 1)
    if close:
        return f"Did you mean {by_case[close[0]]}?"
    return f"Use one of {', '.join(known[:30])}{', …' * (len(known) > 30)}."


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a label cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def combination(weights: Mapping[str, float], most: int = 6) -> str:
    """A weighted sum of these names, as in "A + 2 A2 - B", with at most so many written out."""
    terms = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):.2g} '}{name}"
        for name, weight in weights.items()
        if weight
    ]
    terms.sort(key=lambda term: term.startswith("-"))
    return " ".join(terms[:most] + ["…"] * (len(terms) > most)).removeprefix("+ ")
