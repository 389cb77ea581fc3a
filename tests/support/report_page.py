"""The page of --report-html, read without a browser."""

import html
import json
import re


class Page:
    def __init__(self, path):
        self.source = path.read_text()
        self.worlds = json.loads(re.search(r'id="data">(.*)</script>', self.source)[1])["worlds"]

    def text(self, section=None):
        """Of the header by default. Empty if there is no such section."""
        pattern = f'<section id="{section}".*?</section>' if section else "<header.*?</header>"
        found = re.search(pattern, self.source, re.DOTALL)
        words = re.sub("<[^>]*>", " ", re.sub("</?a\\b[^>]*>", "", found[0] if found else ""))
        return html.unescape(" ".join(words.split()))

    def states(self, rank, world=-1):
        """The letters that charts.js describes."""
        columns = self.worlds[world]["columns"]
        return self.worlds[world]["states"][rank * columns : (rank + 1) * columns]
