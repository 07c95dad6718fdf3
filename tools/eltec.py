"""Print the novels of an ELTeC checkout as raw text: one paragraph per line, with blank lines between.

python tools/eltec.py ELTeC-eng > english.txt
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

TEI = "{http://www.tei-c.org/ns/1.0}"
PARAGRAPHS = {f"{TEI}p", f"{TEI}l"}
NOT_PROSE = {f"{TEI}head", f"{TEI}note", f"{TEI}trailer"}


def iter_paragraphs(element: ElementTree.Element) -> Iterator[str]:
    if element.tag in PARAGRAPHS:
        # A few novels have U+FFFD where a character was lost in transcription.
        if text := " ".join(extract_prose(element).replace("\ufffd", "").split()):
            yield text
    elif element.tag not in NOT_PROSE:
        for child in element:
            yield from iter_paragraphs(child)


def extract_prose(element: ElementTree.Element) -> str:
    if element.tag in NOT_PROSE:
        return ""
    text = (element.text or "") + "".join(extract_prose(child) + (child.tail or "") for child in element)
    return f" {text} " if element.tag in PARAGRAPHS else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path, help="a COST-ELTeC repository, with its novels under level1/")
    checkout = parser.parse_args().checkout
    novels = sorted(checkout.glob("level1/*.xml"))
    if not novels:
        sys.exit(f"{checkout} has no level1/*.xml")
    sys.stdout.reconfigure(encoding="utf-8")
    for novel in novels:
        for body in ElementTree.parse(novel).iterfind(f"{TEI}text/{TEI}body"):
            sys.stdout.writelines(f"{paragraph}\n\n" for paragraph in iter_paragraphs(body))


if __name__ == "__main__":
    main()
