"""Codes are read from every column that has them, with their system and certainty."""

import json

import pytest

from sponge_core.data.check import check_data

ASTHMA, GOUT, REFLUX = "RSP009", "MUS033", "DIG004"


@pytest.mark.parametrize(
    "header",
    [
        "main_diagnosis,dx2,dx3",
        "diagnosis,Diagnosis 2,Diagnosis 3",
        "primary_icd10,secondary_diagnoses,comorbidities",
        "codes,principal_dx,other_dx_code",
        "Hauptdiagnose,Nebendiagnose 1,ND2",
        "Diagnóstico principal,Diagnóstico secundario,Código CIE-10",
        "DP,DR,DAS1",
        "Основной диагноз,Код МКБ-10,Сопутствующие диагнозы",
        "huvuddiagnos,bidiagnos1,bidiagnos2",
        "PRNCPAL_DGNS_CD,ICD_DGNS_CD1,I10_DX2",
        "icd9code,icd10,icd",
        "main_condition,other_condition_1,other_condition_2",
        "first_diagnosis,second_diagnosis,third_diagnosis",
        "CID principal,CID secundário,CID 3",
        "主要诊断,其他诊断1,其他诊断2",
    ],
)
def test_principal_and_further_diagnoses(read, header):
    (note,) = read(f"text,{header}\na,J45.909,M10.9,K21.9\n")
    assert note.categories == {ASTHMA, GOUT, REFLUX}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("icd10,diagnosis", "J45.909,Vitamin B12 deficiency"),
        ("icd10,diagnosis,cd4,Código", "J45.909,486,486,486"),
        ("principal_diagnosis,principal_diagnosis_code", "Asthma,J45.909"),
        ("code,icd10", "486,J45.909"),
        ("dx1,dx1_type,dx2,dx2_type", "J45.909,10,K86,ICPC-2"),
        ("ICD,Sicherheit,ICD2,Sicherheit2", "M10.9,A,J45.909,G"),
        ("ICD,Sicherheit,ICD,Sicherheit", "M10.9,A,J45.909,G"),
        ("codes,certainty", "M10.9;J45.909,refuted;confirmed"),
        ("dx1,negated1,dx2,negated2", "M10.9,1,J45.909,0"),
        ("code,status,system,version", "J45.909,A,respiratory,9"),
        ("dx1,dx2,dx2_state", "J45.909,M10.9,ruled out"),
        ("dx1,dx2,dx2_nomenclature", "J45.909,K86,CISP-2"),
        ("icd,first_diagnosis", "J45.909,486"),
        ("dx1,dx2,dx3,dx4", "J45.909,.,NULL,.a"),
    ],
)
def test_what_other_columns_say_about_a_code(read, header, row):
    (note,) = read(f"text,{header}\na,{row}\n")
    assert note.categories == {ASTHMA}


def test_columns_of_system_and_certainty_may_be_named(read):
    rows = "id,text,code,s,c\n1,a,K86,local,G\n1,a,M10.9,ICD-10-GM,A\n1,a,J45.9,ICD-10-GM,G\n"
    (note,) = read(rows, columns={"code_system": "s", "certainty": "c"})
    assert [label.way for label in note.labelled][:2] == ["unmapped", "ruled out"]
    assert note.categories == {ASTHMA}


@pytest.mark.parametrize(
    ("cells", "key"), [(("G", "A"), "certainty"), (("ICD-10", "ICPC-2"), "code_system")]
)
def test_a_column_that_looks_like_a_qualifier_is_named_in_a_warning(write, cells, key):
    path = write("notes.csv", "text,code,extra\na,J45,{}\nb,K86,{}\n".format(*cells))
    assert any("'extra'" in w and f"--column {key}=" in w for w in check_data(path).warnings)
    assert check_data(path, columns={key: "extra"}).labels == {ASTHMA: 1}


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), ("1", "0"), ("TRUE", "FALSE")])
def test_a_diagnosis_that_is_not_confirmed_counts_as_suspected(read, yes, no):
    notes = read(f"text,code,Confirmed\na,J45,{yes}\nb,M10,{no}\n")
    assert [[code.mark for code in note.codes] for note in notes] == [[""], ["V"]]


def test_json_diagnoses_may_be_grouped_by_role(write):
    diagnoses = {"principal": "J45.909", "secondary": ["M10.9", "K21.9"]}
    path = write("notes.json", json.dumps([{"text": "a", "diagnoses": diagnoses}]))
    assert set(check_data(path).labels) == {ASTHMA, GOUT, REFLUX}


def test_json_objects_carry_their_own_system_and_status(read):
    codes = [
        {"code": "K86", "system": "ICPC-2"},
        {"code": "M10.9", "verification_status": "refuted"},
        {"code": "J45.909", "system": "http://hl7.org/fhir/sid/icd-10-cm", "display": "Asthma"},
    ]
    (note,) = read(json.dumps({"text": "a", "diagnoses": codes}))
    assert note.categories == {ASTHMA}


def test_what_may_be_an_id_in_a_column_of_procedures_is_counted_and_not_shown(write):
    path = write("notes.csv", "text,codes,procedure,procedure_ref\na,J45,88.72,CASE4711\n")
    assert {code.code for code in check_data(path).codes} == {"J45", "88.72", "(not shown)"}
