"""A MkDocs hook that renders formulas to MathML, so that the site needs no script or network."""

import html
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_post_page(output, **_):
    """Replace each formula that the arithmatex extension has marked."""

    def render(match):
        display = "block" if match[1] == "div" else "inline"
        return convert(html.unescape(match[2]), display=display)

    return FORMULA.sub(render, output)
