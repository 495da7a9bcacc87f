"""A FHIR document gets its patient and diagnoses along every link that R4 has."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sponge_core.errors import InputError
from tests.support.fhir import SNOMED, concept, condition, document, ndjson, resource, to

VISIT = {"system": "urn:test:visit", "value": "V 1"}
LONE = condition(encounter=None, name="c")
LISTED = [{"condition": to("Condition/c")}]
EPISODE = resource("EpisodeOfCare", "x", diagnosis=LISTED)
CONTAINED_VISIT = {"encounter": "#v", "contained": [resource("Encounter", "v", identifier=[VISIT])]}


def encounter(name="e", **more):
    return resource("Encounter", name, **more)


def related(target, **more):
    return document(context={"related": [to(target)]}, **more)


JOINED = {
    "encounter that was not exported": [document(), condition()],
    "absolute and versioned": [document(), condition("I10", "https://h/r4/Encounter/e/_history/2")],
    "identifier": [
        document(encounter={"identifier": VISIT}),
        condition(),
        encounter(identifier=[VISIT]),
    ],
    "identifier with no system": [
        document(encounter={"identifier": {"value": "V 1"}}),
        condition(),
        encounter(identifier=[VISIT]),
    ],
    "identifier and search, with no Encounter": [
        document(encounter={"identifier": VISIT}),
        condition(encounter="Encounter?identifier=urn%3Atest%3Avisit%7CV%201"),
    ],
    "search by id": [document(encounter="Encounter?_id=e"), condition()],
    "contained encounter": [
        document(**CONTAINED_VISIT),
        condition(),
        encounter(identifier=[VISIT]),
    ],
    "two contained encounters": [document(**CONTAINED_VISIT), condition(**CONTAINED_VISIT)],
    "listed, but first recorded earlier": [
        document(),
        encounter(diagnosis=LISTED),
        condition("I10", "Encounter/earlier", "c"),
    ],
    "contained in the encounter": [document(), encounter(contained=[condition(encounter="#")])],
    "reason": [document(), encounter(reasonReference=[to("Condition/c")]), LONE],
    "coded reason": [document(), encounter(reasonCode=[concept("I10")])],
    "a ward's": [
        document(),
        encounter("w", partOf=to("Encounter/e")),
        condition("I10", "Encounter/w"),
    ],
    "the stay's": [
        document(),
        encounter(partOf=to("Encounter/s")),
        condition("I10", "Encounter/s"),
    ],
    "a circle": [document(), encounter(partOf=to("Encounter/e")), condition()],
    "episode": [document(encounter="EpisodeOfCare/x"), EPISODE, LONE],
    "the encounter's episode": [
        document(),
        encounter(episodeOfCare=[to("EpisodeOfCare/x")]),
        EPISODE,
        LONE,
    ],
    "related": [related("Condition/c"), LONE],
    "related and contained": [related("#c", contained=[LONE])],
    "related encounter": [related("Encounter/e"), condition()],
    "evidence": [document(), LONE | {"evidence": [{"detail": [to("DocumentReference/d")]}]}],
    "event": [document(context={"event": [concept("I10"), concept("71388002", SNOMED)]})],
    "procedure": [
        document(),
        LONE,
        resource(
            "Procedure",
            "o",
            report=[to("DocumentReference/d")],
            reasonReference=[to("Condition/c")],
        ),
    ],
    "claim": [
        document(),
        resource(
            "Claim",
            "b",
            item=[{"encounter": [to("Encounter/e")]}],
            diagnosis=[{"diagnosisCodeableConcept": concept("I10")}],
        ),
    ],
}


@pytest.mark.parametrize("way", JOINED)
def test_a_way_to_join(fhir, way):
    summary, by_id = fhir(*JOINED[way])
    assert by_id["d"].categories == {"CIR007"}
    assert not summary.left_out


def test_a_bundle_with_urns_and_no_ids(imported, write):
    resources = {
        "urn:uuid:1": document(encounter="urn:uuid:3", subject=to("urn:uuid:4")),
        "urn:uuid:2": condition(encounter="urn:uuid:3", subject=to("urn:uuid:4")),
        "urn:uuid:3": encounter(),
        "urn:uuid:4": resource("Patient", "p"),
    }
    entries = [{"fullUrl": url, "resource": r | {"id": None}} for url, r in resources.items()]
    write("all.json", json.dumps(resource("Bundle", "b", entry=entries), indent=1))
    note = imported("fhir", "all.json")[1]["urn:uuid:1"]
    assert (note.patient_id, *note.categories) == ("urn:uuid:4", "CIR007")


def test_two_servers_with_the_same_id_are_refused(fhir):
    entries = [{"fullUrl": f"https://{h}/Encounter/e", "resource": encounter()} for h in "ab"]
    with pytest.raises(InputError, match="from another server"):
        fhir(document(), resource("Bundle", "b", entry=entries))


def test_each_diagnosis_that_is_no_label_is_listed_with_the_reason(fhir):
    def verified(code, status, **more):
        return condition(code, verificationStatus={"coding": [{"code": status}]}, **more)

    deletion = {"request": {"method": "DELETE", "url": "Condition/N39.0"}}
    summary, by_id = fhir(
        document(),
        encounter(partOf=to("Encounter/stay"), diagnosis=[{"condition": to("Condition/absent")}]),
        encounter("sibling", partOf=to("Encounter/stay")),
        encounter("newborn", partOf=to("Encounter/e")),
        verified("I10", "provisional"),
        verified("I50.9", "refuted"),
        verified("J18.9", "entered-in-error", meta={"versionId": "10"}),
        verified("J18.9", "confirmed", meta={"versionId": "9"}),
        condition("E11.9", "Encounter/sibling"),
        condition("P59.9", "Encounter/newborn", subject=to("Patient/child")),
        condition("K21.9", None),
        condition("N39.0"),
        resource("Bundle", "b", entry=[deletion]),
        condition() | {"id": "words", "code": {"text": "SECRET"}},
        resource("CompartmentDefinition", "x", resource=[{"code": "Patient"}]),
    )
    assert by_id["d"].categories == {"CIR007"}
    assert {reason: [*codes] for reason, codes in summary.unlabelled_codes.items()} == {
        "Conditions that are refuted": ["I50.9"],
        "Conditions that are entered-in-error": ["J18.9"],
        "Earlier versions of a resource": ["J18.9"],
        "Resources that the export deletes": ["N39.0"],
        "Conditions that reach no imported note": ["E11.9"],
        "Diagnoses of another patient than their note's": ["P59.9"],
        "Conditions with no encounter": ["K21.9"],
    }
    assert summary.left_out.keys() - summary.unlabelled_codes.keys() == {
        "Conditions with no code",
        "References to a Condition that the export lacks",
    }
    assert "provisional" in summary.warnings[0]


def test_one_patient_has_one_id_however_documents_name_them(fhir):
    mrn = {"system": "urn:test:mrn", "value": "7"}
    summary, by_id = fhir(
        resource("Patient", "p", identifier=[mrn, {"_value": {}}]),
        resource("Patient", "old", link=[{"type": "replaced-by", "other": to("Patient/p")}]),
        encounter(subject=to("Patient/p")),
        document("a", subject={"identifier": mrn}),
        document("b", subject=to("Patient?identifier=7")),
        document("c", subject=to("#x"), contained=[resource("Patient", "x", identifier=[mrn])]),
        document("d", subject=to("Patient/old")),
        document("e", subject={"display": "SECRET", "identifier": {"system": "urn:test:mrn"}}),
        *(document(n, subject=to("#x"), contained=[resource("Patient", "x")]) for n in "fg"),
    )
    assert [by_id[name].patient_id for name in "abcde"] == ["p"] * 5
    assert summary.patients == 3


def test_only_a_document_that_another_replaces_is_left_out(fhir):
    def replacing(name, old, **more):
        relation = {"code": "replaces", "target": to(f"DocumentReference/{old}")}
        return document(name, relatesTo=[relation], **more)

    summary, by_id = fhir(
        document("alone", status="superseded"),
        document("old"),
        replacing("new", "old"),
        replacing("wrong", "new", docStatus="entered-in-error"),
        document("edited", meta={"lastUpdated": "2020-01-01T10:00:00+02:00"}) | {"content": []},
        document("edited", meta={"lastUpdated": "2020-01-01T09:00:00Z"}),
        resource("DiagnosticReport", "r", presentedForm=[{"data": "YQ=="}]),
    )
    assert list(by_id) == ["alone", "new", "edited"]
    assert list(summary.left_out.values()) == [1, 1, 1, 1]
    assert "marked superseded" in summary.warnings[0]


@pytest.mark.parametrize(
    ("system", "code", "is_icd"),
    [
        ("urn:oid:1.2.246.537.6.1.1999", "I10", True),
        ("1.2.752.116.1.1.1.1.3", "I109", True),
        ("urn:oid:1.2.208.176.2.4.12", "DI109", True),
        ("urn:oid:1.2.276.0.76.5.424", "I10.90", True),
        ("https://uzis.cz/terminology/CodeSystem/mkn-10", "I10", True),
        ("http://hl7.org/fhir/sid/icd-9-cm", "401.9", True),
        ("urn:oid:1.2.276.0.76.5.309", "I10909", False),
        ("urn:oid:2.16.840.1.113883.6.31", "I10", False),
        ("http://hl7.org/fhir/sid/icpc-2", "K86", False),
    ],
)
def test_a_code_system(fhir, system, code, is_icd):
    summary, by_id = fhir(document(), condition(code, system=system))
    assert by_id["d"].categories == ({"CIR007"} if is_icd else set())
    assert bool(summary.warnings) != is_icd


def test_a_diagnosis_is_read_in_the_first_system_that_has_its_category(fhir):
    codings = [*concept("38341003", SNOMED)["coding"], *concept("I10")["coding"]]
    summary, by_id = fhir(document(), condition() | {"code": {"coding": codings}})
    assert ([code.text for code in by_id["d"].codes], summary.codes) == (["I10"], 1)
    assert summary.left_out == {"Codings that repeat a diagnosis in another system": 1}


def test_the_advice_on_other_code_systems_gives_labels(cli, write, tmp_path):
    coded = [condition("38341003", system=SNOMED), condition("J18.9", system="urn:oid:2.999.1")]
    export, out = write("all.ndjson", ndjson([document(), *coded])), tmp_path / "notes.jsonl"
    first = cli("data", "import", "fhir", export, "--out", out)
    assert all(word in first.err for word in ("SNOMED CT", "--own-codes", "urn:oid:2.999.1=10"))
    assert "Codes of SNOMED CT, not ICD: 38341003 (1)" in first.out
    table = write("map.csv", "code,category\n38341003,I10\n")
    advice = ("--own-codes", table, "--code-system", "urn:oid:2.999.1=10")
    second = cli("data", "import", "fhir", export, "--out", out, *advice)
    check = cli(*second.out.splitlines()[-1].partition("sponge ")[2].split(), "--json")
    assert json.loads(check.out)["labels"] == {"CIR007": 1, "RSP002": 1}


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_a_malformed_resource_gives_no_crash_and_is_not_quoted(fhir, data):
    resources = json.loads(json.dumps(data.draw(st.sampled_from(list(JOINED.values())))))
    parent, key = resources, data.draw(st.integers(0, len(resources) - 1))
    while (
        isinstance(parent[key], dict | list)
        and parent[key]
        and (parent is resources or data.draw(st.booleans()))
    ):
        parent = parent[key]
        key = data.draw(
            st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent)))
        )
    parent[key] = data.draw(st.sampled_from([None, True, 7, "SECRET x", [], [[1]], {"a": None}]))
    try:
        message = str(fhir(*resources)[0])
    except InputError as error:
        message = str(error)
    assert "SECRET" not in message or key == "system"


@pytest.mark.parametrize(
    ("system", "codes", "category"),
    [
        ("http://hl7.org/fhir/sid/icd-10-cm", ["R65.2"], "INF002"),
        ("urn:oid:2.16.840.1.113883.6.90", ["R65.2"], "INF002"),
        ("http://hl7.org/fhir/sid/icd-10", ["R65.1"], "INF002"),
        ("http://fhir.de/CodeSystem/bfarm/icd-10-gm", ["F10.21"], "MBD017"),
        ("urn:oid:1.2.276.0.76.5.537", ["F10.21"], "MBD017"),
        ("http://hl7.org/fhir/sid/icd-10", ["R65.20", "R65.21"], "INF002"),
    ],
)
def test_a_system_tells_the_edition_of_icd10(fhir, system, codes, category):
    _, by_id = fhir(document(), *(condition(code, system=system) for code in codes))
    assert category in by_id["d"].categories
    assert "ambiguous" not in {label.way for label in by_id["d"].labelled}


def test_the_german_extension_gives_a_codes_certainty(fhir):
    def marked(code, letter):
        url = "http://fhir.de/StructureDefinition/icd-10-gm-diagnosesicherheit"
        marked = condition(code)
        marked["code"]["coding"][0]["extension"] = [{"url": url, "valueCoding": {"code": letter}}]
        return marked

    _, by_id = fhir(document(), marked("I21.4", "A"), marked("J18.9", "V"), marked("I10", "G"))
    written = {code.with_certainty() for code in by_id["d"].codes}
    assert written == {"I21.4 (ruled out)", "J18.9 V", "I10"}


def test_codes_that_label_no_note_are_listed(fhir):
    unknown = condition("IMO0002")
    unknown["code"]["coding"] += concept("38341003", SNOMED)["coding"]
    order = resource("ServiceRequest", "s", reasonCode=[concept("R07.9"), concept("1", SNOMED)])
    summary, _ = fhir(document(), unknown, order)
    assert summary.unlabelled_codes == {
        "Codes in ServiceRequest.reasonCode": {"R07.9": 1},
        "Codes with no category": {"IMO0002": 1},
        "Codes of SNOMED CT, not ICD": {"38341003": 1},
    }


def test_r5_is_refused(fhir):
    with pytest.raises(InputError, match="Export it again as R4"):
        fhir(document(context=[to("Encounter/e")]), condition())
