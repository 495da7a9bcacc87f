"""Counting what an import left out or guessed, and wording the warnings about it."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable

from sponge_core.codes.parsing import ANOTHER_SYSTEM, Code, shown
from sponge_core.codes.systems import system_warnings
from sponge_core.data.importers.code_systems import known_system
from sponge_core.tables.rows import TableInfo

_MOST_SYSTEMS_NAMED = 5


class Tally:
    """Counts by reason what one import left out, lists those codes, and gathers its warnings."""

    def __init__(self) -> None:
        self.left_out = Counter[str]()
        self._unlabelled = defaultdict[str, Counter[Code]](Counter)
        self._guesses = Counter[str]()
        self._sentences: dict[str, None] = {}
        self._unknown_system_of: dict[Code, str] = {}
        self._unknown_systems = Counter[str]()
        self._unmapped_by_system = Counter[str]()

    def leave_out(self, reason: str, codes: Iterable[Code] = (), count: int = 1) -> None:
        """Count `count` things as left out, and list the codes that are lost with them."""
        if count:
            self.left_out[reason] += count
        if codes := tuple(codes):
            self._unlabelled[reason].update(codes)

    def list_code(self, reason: str, code: Code) -> None:
        """List a code that became no label."""
        self._unlabelled[reason][code] += 1

    def unlabelled(self) -> dict[str, dict[str, int]]:
        """Return each code that became no label and its count, by reason, the commonest first."""
        by_reason = {}
        for reason, codes in self._unlabelled.items():
            counts = Counter[str]()
            for code, count in codes.items():
                counts[shown(code)] += count
            by_reason[reason] = dict(counts.most_common())
        return by_reason

    def guess(self, sentence: str, count: int = 1) -> None:
        """Count a guess. Its warning is `sentence`, with the total in place of `{}`."""
        self._guesses[sentence] += count

    def warn(self, sentence: str) -> None:
        """Add a warning, unless it was given already."""
        self._sentences[sentence] = None

    def record_format(self, info: TableInfo) -> None:
        """Take over the warnings about how a file is written, such as a guessed encoding."""
        if info.guessed:
            self.warn(
                f"Some text is not UTF-8, and was read as {info.encoding}. If that is wrong, give "
                "--encoding."
            )
        for sentence in info.warnings:
            self.warn(sentence)

    def record_markup(self, markup: str) -> None:
        """Count a note whose RTF or HTML was stripped."""
        self.guess(f"Texts in {markup}, written without its markup: {{}}.")

    def other_code(self, text: str, system: str) -> Code:
        """Return a code that is not ICD, and remember its system in case it gets no category."""
        code = Code(text.strip(), ANOTHER_SYSTEM, system=known_system(system))
        if system and not code.system:
            self._unknown_system_of[code] = "".join(filter(str.isprintable, system[:200]))
        return code

    def list_unmapped(self, code: Code) -> None:
        """List a code of a written note that has no category, under its system if it is not ICD."""
        if code.version != ANOTHER_SYSTEM:
            self.list_code("Codes with no category", code)
            return
        self._unmapped_by_system[code.system] += 1
        if unknown := self._unknown_system_of.get(code):
            self._unknown_systems[unknown] += 1
        self.list_code(f"Codes of {code.system or unknown or 'another system'}, not ICD", code)

    def warnings(self) -> list[str]:
        """Return the warnings, first those that say how to label the codes of another system."""
        unknown = [
            f"Sponge does not know the code system {system}. If it is ICD-10, import again with "
            f"--code-system {shlex.quote(f'{system}=10')}."
            for system, _ in self._unknown_systems.most_common(_MOST_SYSTEMS_NAMED)
        ]
        guesses = [sentence.format(count) for sentence, count in self._guesses.items() if count]
        return [*system_warnings(self._unmapped_by_system), *unknown, *guesses, *self._sentences]
