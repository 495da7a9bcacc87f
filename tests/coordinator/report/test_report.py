"""The report's page and `results.json`, for finished and unfinished studies."""

import json
import re

from coordinator.origins import Origins
from coordinator.report.gains import gains
from coordinator.report.overlap import Overlap
from coordinator.report.page import report_html
from coordinator.report.tables.catalogue import tables_of
from coordinator.report.writer import results_json
from tests.support.direct import InProcessRun
from tests.support.studies import write_study


def macro_ap(history, ref, clinic):
    return history.evaluations[history.find(ref).id, clinic].best_score("test").macro_ap


def page_of(history):
    return report_html([history], tables_of([history]), Origins(), Overlap())


def test_the_report_opens_with_alone_with_the_fleet_and_the_difference(finished):
    history = finished.history
    page = page_of(history).decode()
    table = page[page.index("<tbody>") : page.index("</table>")]
    rows = {
        row[0]: row[1:]
        for row in (re.findall(r"<t[hd][^>]*>([^<]*?) ?<", tr) for tr in table.split("<tr>")[1:])
    }
    for clinic, alone in (("south", "south"), ("north", "north"), ("east", "genesis")):
        before, after = (macro_ap(history, ref, clinic) for ref in (alone, "south/north"))
        assert rows[clinic][:3] == [f"{before:.3f}", f"{after:.3f}", f"{after - before:+.3f}"]
    assert page.count("<svg") == 6
    assert page.count("not a medical device") == 1
    assert not re.search(r"https?:|<script|src=", page)
    assert page_of(history).decode() == page


def test_an_unfinished_study_says_so_and_its_name_stays_text(backbone, tmp_path):
    study = write_study(tmp_path, backbone, name="<script>$x$", synthetic=True)
    page = page_of(InProcessRun(study, tmp_path / "run").history).decode()
    assert "0 of 15 jobs" in page
    assert "no evidence of quality" in page
    assert "<script" not in page


def test_nothing_is_claimed_that_was_not_run(backbone, tmp_path):
    clinics = {name: {"data": f"{name}.jsonl"} for name in ("south", "north")}
    keys = {"schedule": "local", "compare": [], "clinics": clinics}
    study = write_study(tmp_path, backbone, {"epochs": 1}, **keys)
    history = InProcessRun(study, tmp_path / "run").finish().history
    assert [(gain.fleet, gain.difference()) for gain in gains(history)] == [(None, None)] * 2
    assert b"which this study does not have" in page_of(history)


def test_results_have_a_row_for_each_checkpoint_at_each_clinic(finished):
    history = finished.history
    rows = json.loads(results_json([history]))
    assert [(row["sequence"], row["clinic"]) for row in rows] == [
        (sequence, clinic)
        for sequence in ("", "south", "south/north", "north")
        for clinic in ("south", "north", "east")
    ]
    for row in rows:
        assert (row["split"], row["method"]) == ("test", "sponge")
        assert row["macro_ap"] == macro_ap(history, row["checkpoint"], row["clinic"])
