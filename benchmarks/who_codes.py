"""Count how many codes of a table of WHO ICD-10 titles get a CCSR category.

python -m benchmarks.who_codes TITLES [--each]
"""

import argparse
from collections import Counter
from pathlib import Path

from deploy.cli.printing import print_table
from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.ontology import read_titled_codes
from sponge_core.codes.resolver import Resolver, ccsr_scheme


def main() -> None:
    """Print the coverage, and with `--each` every code's title beside that of its category."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titles", type=Path, help="A table with the columns code and title.")
    parser.add_argument("--ccsr-file", type=Path, help="AHRQ's DXCCSR file.")
    parser.add_argument("--each", action="store_true", help="Print a line for each code.")
    arguments = parser.parse_args()
    titles = {row.code: row.title for row in read_titled_codes(arguments.titles)}
    ccsr = ccsr_map(arguments.ccsr_file)
    resolver = Resolver(ccsr_scheme(ccsr)).for_codes(titles)
    matches = {code: match for code in titles if (match := resolver.resolve(code))}
    if arguments.each:
        for code, match in matches.items():
            categories = "; ".join(ccsr.titles[category] for category in match.categories)
            print(code, titles[code], match.way, match.read_as, categories, sep="\t")
    print_table(Counter(match.way for match in matches.values()).most_common())
    print(f"Edition: {resolver.edition}")
    print("No category:", *(code for code in titles if code not in matches))
    print(f"{len(matches):,} of {len(titles):,} codes get one: {len(matches) / len(titles):.1%}")


if __name__ == "__main__":
    main()
