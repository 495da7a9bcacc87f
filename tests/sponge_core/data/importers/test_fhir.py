"""FHIR exports are imported, and a failed import leaves the earlier output."""

import base64
import json

import pytest


def document(name, content, kind="text/plain", **more):
    attachment = {"contentType": kind, "data": base64.b64encode(content).decode()}
    return {
        "resourceType": "DocumentReference",
        "id": name,
        "status": "current",
        "subject": {"reference": "Patient/p"},
        "context": {"encounter": [{"reference": "Encounter/e"}]},
        "content": [{"attachment": attachment}],
        **more,
    }


def condition(code, status="confirmed", encounter="Encounter/e"):
    systems = {"http://snomed.info/sct": "38341003", "http://hl7.org/fhir/sid/icd-10-cm": code}
    return {
        "resourceType": "Condition",
        "verificationStatus": {"coding": [{"code": status}]},
        "code": {"coding": [{"system": url, "code": value} for url, value in systems.items()]},
        "encounter": {"reference": encounter},
    }


@pytest.mark.parametrize("bundled", [False, True])
def test_fhir(imported, write, bundled):
    resources = [
        document("a", "tós".encode("latin-1"), "text/plain; charset=ISO-8859-1"),
        document("b", b"<style>x</style><p>BP &gt; 160</p><p>Well</p>", "text/html"),
        document("c", b"wrong", status="entered-in-error"),
        document("d", b"%PDF", "application/pdf"),
        condition("I10", encounter="urn:uuid:1" if bundled else "Encounter/e/_history/2"),
        condition("I50.9", "refuted"),
        condition("J18.9", "entered-in-error"),
        condition("E11.9", encounter="Encounter/other"),
    ]
    if bundled:
        encounter = {"fullUrl": "urn:uuid:1", "resource": {"resourceType": "Encounter", "id": "e"}}
        entries = [*({"resource": item} for item in resources), encounter]
        write("export/all.json", json.dumps({"resourceType": "Bundle", "entry": entries}, indent=1))
    else:
        write("export/DocumentReference.ndjson", "\n".join(map(json.dumps, resources[:4])))
        write("export/Condition.ndjson", "\n".join(map(json.dumps, resources[4:])))
    summary, by_id = imported("fhir", "export")
    assert [(n.text, n.patient_id, *n.categories) for n in by_id.values()] == [
        ("tós", "p", "CIR007"),
        ("BP > 160\nWell", "p", "CIR007"),
    ]
    assert list(summary.left_out.values()) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("mimik", "Did you mean 'mimic'"),
        ("mimic", "no table discharge"),
        ("codiesp", "lacks trainD.tsv"),
        ("brat", "no .txt file"),
        ("omop", "no table note"),
        ("fhir", "line 2: the resource does not have the shape"),
    ],
)
def test_a_failed_import_leaves_the_earlier_output(cli, write, source, words):
    broken = document("b", b"") | {"content": [{"attachment": {"data": "SECRET!"}}]}
    export = write("export/all.ndjson", f"{json.dumps(document('a', b'x'))}\n{json.dumps(broken)}")
    out = write("out/notes.jsonl", "earlier")
    answer = cli("data", "import", source, export.parent, "--out", out)
    answer.refused(words)
    assert "SECRET" not in answer.err
    assert [path.read_text() for path in out.parent.iterdir()] == ["earlier"]


def test_html_is_read_as_a_browser_shows_it(imported, write):
    html = b"<title>x</title>a\n<b>b</b>c<br>d<pre>e\nf</pre><tr><td>1</td><td>2</td><!-- x -->"
    write("export/all.ndjson", json.dumps(document("a", html, "text/html")))
    assert imported("fhir", "export")[1]["a"].text == "a bc\nd\ne\nf\n1 2"
