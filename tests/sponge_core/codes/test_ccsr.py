"""The built-in CCSR map, and AHRQ's own files."""

import shutil

import pytest

from sponge_core.codes.ccsr import category_titles, ccsr_map, default_map
from sponge_core.codes.labels import LabelSpace
from sponge_core.errors import InputError
from tests.support import tables
from tests.support.tables import categories

AHRQ_CSV = """\
'ICD-10-CM CODE','ICD-10-CM CODE DESCRIPTION','Default CCSR CATEGORY IP',\
'Default CCSR CATEGORY DESCRIPTION IP','Default CCSR CATEGORY OP',\
'Default CCSR CATEGORY DESCRIPTION OP','CCSR CATEGORY 1','CCSR CATEGORY 1 DESCRIPTION',\
'CCSR CATEGORY 2','CCSR CATEGORY 2 DESCRIPTION'
'I110',"Hypertensive heart disease, with failure",'CIR019',Heart failure,'CIR019',Heart failure,\
'CIR008',"Hypertension, complicated",'CIR019',Heart failure
'G20',Parkinson's disease,'XXX000',Unacceptable PDX,'XXX111',Unacceptable DX1,\
'NVS004',Parkinson`s disease,' ',
"""
AHRQ_SHEET = [
    ["Mapping of codes to categories"],
    ["ICD-10-CM Code", "ICD-10-CM Code Description", "CCSR Category", "CCSR Category Description"],
    ["I110", "Hypertensive heart disease", "CIR008", "Hypertension, complicated"],
    ["I110", "Hypertensive heart disease", "CIR019", "Heart failure"],
    ["G20", "Parkinson's disease", "NVS004", "Parkinson`s disease"],
]


def test_every_mapped_category_has_a_title():
    assert len(LabelSpace.of_ccsr()) == 543
    assert {category for (category,) in default_map().categories.values()} <= set(category_titles())


def test_ahrqs_files_give_every_category_and_one_label_space(read, write, tmp_path):
    plain = write("ahrq/DXCCSR_v2023-1.CSV", AHRQ_CSV)
    packed = tmp_path / shutil.make_archive(tmp_path / "DXCCSR", "zip", plain.parent)
    workbook = write("DXCCSR-v2023-1.xlsx", tables.as_workbook(AHRQ_SHEET, Contents=[["Contents"]]))
    spaces = [LabelSpace.of_ccsr(ccsr=ccsr_map(path)) for path in (plain, packed, workbook)]
    assert spaces[0] == spaces[1] == spaces[2]
    assert (list(spaces[0].titles), spaces[0].version) == (["CIR008", "CIR019", "NVS004"], "2023.1")
    assert categories(read, "I11.0", "G20", ccsr_file=workbook) == ["CIR008 CIR019", "NVS004"]
    with pytest.raises(InputError, match="Set `ccsr_file`"):
        categories(read, "I11.0", labels=spaces[0])
    with pytest.raises(InputError, match="Leave out `ccsr_file`"):
        categories(read, "I11.0", labels=LabelSpace.of_ccsr(), ccsr_file=workbook)
