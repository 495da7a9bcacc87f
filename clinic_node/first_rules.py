"""Compares a study that began under reading rules 1 with how today's rules would read its notes.

Such a study keeps its reading and its split, so that its results stay comparable.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from clinic_node.notes import read_file
from clinic_node.settings import NodeSettings
from clinic_node.state import NodeState
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import NoteFile
from sponge_core.errors import InputError
from sponge_core.reading_rules import CURRENT_RULES, FIRST_RULES

_KEPT = "The study keeps the reading and split that it began with."
_START_OF_A_LABEL_SPACE = b'{"format_version":1,"name":'


def reading_warnings(
    kept: NoteFile | None, settings: NodeSettings, labels: LabelSpace
) -> list[str]:
    """Return a sentence on how today's rules would differ from the reading `kept`, if they do."""
    if kept is None or labels.rules == CURRENT_RULES:
        return []
    try:
        today = read_file(settings, labels.with_rules(CURRENT_RULES), keep_texts=False)
    except InputError as error:
        return [f"{_KEPT} Today's rules would refuse the file: {error}"]
    counts = [f"{what}: {count}." for what, count in _differences(kept, today, labels).items()]
    differ = "Today's rules, which a new study would use, differ."
    return [" ".join([_KEPT, differ, *counts])] if counts else []


def _differences(kept: NoteFile, today: NoteFile, labels: LabelSpace) -> Counter[str]:
    """Count the usable notes that differ. They are paired by row, since even ids may differ."""
    before, after = ({n.line: n for n in file.notes if n.usable} for file in (kept, today))
    pairs = [(before[line], after[line]) for line in before.keys() & after.keys()]
    counts = {
        "Notes with another text": sum(old.digest != new.digest for old, new in pairs),
        "Notes with other labels": sum(
            not labels.titles.keys().isdisjoint(old.categories ^ new.categories)
            for old, new in pairs
        ),
        "Notes in another split": sum(old.split != new.split for old, new in pairs),
        "Notes that would be left out, or joined to another": len(before) - len(pairs),
        "Notes that would be used too": len(after) - len(pairs),
    }
    return +Counter(counts)


def first_label_spaces(state: NodeState) -> Iterator[LabelSpace]:
    """Yield each label space of the first rules among the checkpoint files that a node holds."""
    for path in state.files.folder.glob("?" * 64):
        with suppress(ValueError), path.open("rb") as stream:
            if stream.read(len(_START_OF_A_LABEL_SPACE)) == _START_OF_A_LABEL_SPACE:
                labels = LabelSpace.model_validate_json(path.read_bytes())
                if labels.rules == FIRST_RULES:
                    yield labels
