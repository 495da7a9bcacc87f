"""Small FHIR R4 resources, for tests of the importer."""

import base64
import json

ICD10 = "http://hl7.org/fhir/sid/icd-10-cm"
SNOMED = "http://snomed.info/sct"


def to(target):
    """Return a Reference to `target`, which may be one already."""
    return {"reference": target} if isinstance(target, str) else target


def concept(code, system=ICD10):
    return {"coding": [{"system": system, "code": code}]}


def resource(kind, name, **elements):
    return {"resourceType": kind, "id": name, **elements}


def attachment(content, kind="text/plain", **more):
    return {"contentType": kind, "data": base64.b64encode(content).decode(), **more}


def document(name="d", *attachments, encounter="Encounter/e", **more):
    content = [{"attachment": item} for item in attachments or [attachment(name.encode())]]
    context = {"encounter": [to(encounter)]} if encounter else {}
    usual = {"status": "current", "subject": to("Patient/p"), "context": context}
    return resource("DocumentReference", name, content=content, **usual | more)


def condition(code="I10", encounter="Encounter/e", name=None, system=ICD10, **more):
    usual = {"code": concept(code, system), "subject": to("Patient/p")}
    usual |= {"encounter": to(encounter)} if encounter else {}
    return resource("Condition", name or code, **usual | more)


def ndjson(resources):
    return "\n".join(map(json.dumps, resources))
