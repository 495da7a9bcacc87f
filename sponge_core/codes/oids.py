"""The object identifiers (OIDs) by which HL7 messages and FHIR name systems of diagnosis codes."""

YEARLY_OIDS = ("1.2.276.0.76.5.", "1.2.40.0.34.5.")
"""Germany and Austria give each year's ICD-10 a new OID below these, among their other systems."""

# The national editions only subdivide WHO's codes.
_NATIONAL = "ICD-10-WHO"
_NAMES = {
    "2.16.840.1.113883.6.3": "ICD-10",
    "2.16.840.1.113883.6.90": "ICD-10-CM",
    "2.16.840.1.113883.6.135": _NATIONAL,  # Australia
    "2.16.840.1.113883.11.19436": _NATIONAL,  # Canada
    "1.2.208.176.2.4.12": _NATIONAL,  # Denmark
    "1.2.246.537.6.1": _NATIONAL,  # Finland
    "2.16.840.1.113883.6.3.2": _NATIONAL,  # the Netherlands
    "2.16.578.1.12.4.1.1.7110": _NATIONAL,  # Norway
    "1.2.643.5.1.13.13.11.1005": _NATIONAL,  # Russia
    "1.2.752.116.1.1.1.1.3": _NATIONAL,  # Sweden
    "2.16.756.5.30.1.126.3.2": _NATIONAL,  # Switzerland
    "2.16.840.1.113883.6.2": "ICD-9",
    "2.16.840.1.113883.6.42": "ICD-9",
    "2.16.840.1.113883.6.103": "ICD-9",
    "2.16.840.1.113883.6.96": "SNOMED CT",
}


def plain_system(system: str) -> str:
    """Return a system's name, URL or OID in lower case, without `urn:oid:` or a last slash."""
    return system.strip().lower().removeprefix("urn:oid:").rstrip("/")


def without_oid(system: str) -> str:
    """Return the name of the system that a known OID stands for, and any other text as it is.

    An OID also stands for those below it, which are its yearly editions and translations.
    """
    oid = plain_system(system)
    above = (known for known in _NAMES if f"{oid}.".startswith(f"{known}."))
    return _NAMES.get(max(above, key=len, default=""), system)
