"""`protocol` and `sponge_core` cannot import each other, so what both declare must agree."""

from dataclasses import fields
from pathlib import Path

import pytest

from protocol.study.clinic import RESERVED_NAMES, DataSettings
from sponge_core.data import partition_folder
from sponge_core.data.read_options import PATH_OPTIONS, ReadOptions

EVERY_SETTING = {
    "columns": {"id": "Nr", "text": ["Findings", "History"]},
    "diagnoses": ["codes.csv"],
    "encoding": "cp1251",
    "separator": "tab",
    "quotes": False,
    "sheet": "Export",
    "icd_version": 9,
    "own_codes": "own.csv",
    "ccsr_file": "DXCCSR.zip",
    "split_seed": 3,
    "term_model": "terms",
    "term_backbone": "backbone",
    "corrections": "corrections.csv",
    "icd10_edition": "who",
}


def test_both_have_the_same_keys():
    names = {option.name for option in fields(ReadOptions)}
    assert names == set(DataSettings.model_fields) == set(EVERY_SETTING)


def test_both_take_the_same_keys_for_paths(tmp_path):
    settings = DataSettings.model_validate(EVERY_SETTING)
    before, after = (
        settings.model_dump(),
        settings.with_absolute_paths(tmp_path.joinpath).model_dump(),
    )
    assert {key for key in before if before[key] != after[key]} == {"diagnoses", *PATH_OPTIONS}
    options = ReadOptions.of(**EVERY_SETTING)
    assert all(isinstance(getattr(options, key), Path) for key in PATH_OPTIONS)


@pytest.mark.parametrize(
    "settings", [{}, EVERY_SETTING, {"diagnoses": "codes.csv"}, {"icd_version": "ICD-10-GM"}]
)
def test_settings_mean_the_same_in_a_study_file_as_in_python(settings):
    from_study = DataSettings.model_validate(settings).model_dump()
    assert ReadOptions.of(**from_study) == ReadOptions.of(**settings)


def test_every_option_is_a_flag_with_its_sentence(cli):
    page = "".join(cli("data", "check", "--help").out.replace("│", "").split())
    for option in fields(ReadOptions):
        assert "".join(option.metadata["help"].split()) in page


def test_a_partition_avoids_the_names_that_a_study_refuses():
    assert partition_folder.RESERVED_NAMES == RESERVED_NAMES
