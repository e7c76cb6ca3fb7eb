"""Letters that the figure's font lacks: from another installed font, or else by their numbers."""

import functools

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

_CAPTION = (
    "No installed font has some of these letters, so their Unicode numbers stand in. "
    "Install one, such as Noto, or save as .svg."
)


@functools.cache
def letters_of(family: str | None) -> frozenset[str]:
    file = font_manager.findfont(font_manager.FontProperties(family=family and [family]))
    return frozenset(map(chr, font_manager.get_font(file).get_charmap()))


def find_fonts(figure: Figure) -> set[str]:
    """Give the figure's texts the further fonts that they need. Returns the letters that lack."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    lacking = set("".join(text.get_text() for text in texts)) - letters_of(None) - {"\n"}
    # The font of last resort has only a box for each script.
    installed = {f.name for f in font_manager.fontManager.ttflist if "Last Resort" not in f.name}
    for family in sorted(installed):
        if lacking and lacking & letters_of(family):
            lacking -= letters_of(family)
            for text in texts:
                text.set_fontfamily([*text.get_fontfamily(), family])
    return lacking


def spell_out(figure: Figure, letters: set[str]) -> None:
    """Write these letters as their numbers, which at least tell labels apart."""
    numbers = {ord(letter): f"‹{ord(letter):X}›" for letter in letters}
    for axes in figure.axes:  # Ticks take their text from the axis at each drawing.
        labels = [tick.get_text() for tick in axes.get_xticklabels()]
        if letters & set("".join(labels)):
            spelt = [label.translate(numbers) for label in labels]
            axes.set_xticks(axes.get_xticks(), spelt, rotation=45, ha="right")
    for text in figure.findobj(Text):
        text.set_text(text.get_text().translate(numbers))
    figure.supxlabel(_CAPTION, fontsize="x-small")
