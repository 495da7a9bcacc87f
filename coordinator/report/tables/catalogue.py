"""The tables of a report, and what each says of itself."""

from collections.abc import Sequence
from dataclasses import replace

from coordinator.planning.history import History
from coordinator.report.tables import rows
from coordinator.report.tables.observations import observations
from coordinator.report.tables.table import Keys, Table, averaged
from protocol.jobs.results import METRICS

_AT_THE_END = "Sequences of two or more clinics, each at its last clinic, with that clinic's head."
_COUNTS = "It uses the counts that clinics released: rounded to tens, and 0 for a rare category."


def tables_of(family: Sequence[History]) -> list[Table]:
    """One that the study has nothing for has no rows."""
    seen = observations(family)

    def table(
        name: str, title: str, about: str, keys: Keys, found: rows.Found, columns: Keys = METRICS
    ) -> Table:
        return Table(name, title, about, ("method", *keys), columns, averaged(found, columns))

    cost = table("cost", "Time and bytes", "Of all its jobs.", (), rows.cost(seen), rows.COSTS)
    return [
        table(
            "final",
            "Each method's last checkpoint",
            "Read in the way that did best on the clinic's dev notes.",
            ("clinic",),
            rows.final(seen),
        ),
        replace(cost, digits=1),
        table(
            "alone",
            "One clinic alone",
            "The genesis, trained and tested at one clinic (the paper's table 1, left).",
            ("clinic",),
            rows.alone(seen),
        ),
        table(
            "by-method", "By method", f"{_AT_THE_END} (Table 1, right.)", (), rows.by_method(seen)
        ),
        table(
            "by-clinic",
            "By target clinic",
            f"{_AT_THE_END} (Table 2, top.)",
            ("clinic",),
            rows.by_clinic(seen),
        ),
        table(
            "by-length",
            "By sequence length",
            f"{_AT_THE_END} (Table 2, bottom.)",
            ("length",),
            rows.by_length(seen),
        ),
        table(
            "best-order",
            "The best order for each clinic",
            "Chosen by macro AP on the clinic's dev notes, and scored on its test notes.",
            ("clinic", "order"),
            rows.best_order(seen),
        ),
        table(
            "zero-shot",
            "At clinics that it never trained at",
            "If some clinics only evaluate, the rows by language are of those alone. (Table 3.)",
            ("clinics", "read with"),
            rows.zero_shot(seen),
        ),
        table(
            "forgetting",
            "Forgetting, and the swap back",
            "Sequences of two or more clinics, each at its first clinic. (Table 4.)",
            ("when",),
            rows.forgetting(seen),
        ),
        table(
            "ranks",
            "By subnetwork rank",
            "Rank 1 is the winner. The other input subnetworks follow, then each one's second "
            "prototypes, and so on. (Figure 3.)",
            ("rank",),
            rows.ranks(seen),
            ("macro_ap",),
        ),
        table(
            "recency",
            "By label recency",
            f"The last clinic's share of a category's training notes. {_COUNTS} (Figure 4.)",
            ("read with", "recency"),
            rows.label_groups(seen, "recency"),
            ("macro_ap",),
        ),
        table(
            "frequency",
            "By label frequency",
            f"A category's training notes at all clinics so far. {_COUNTS}",
            ("read with", "notes"),
            rows.label_groups(seen, "frequency"),
            ("macro_ap",),
        ),
        table(
            "faithfulness",
            "Faithfulness of the highlights",
            "How far the probability of a note's likeliest category falls when its highlighted "
            "words are masked, and when as many random ones are.",
            ("clinic",),
            rows.faithfulness(seen),
            rows.FALLS,
        ),
    ]
