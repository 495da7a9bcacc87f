"""Folding the spelling of terms and titles."""

from sponge_core.term_normalization.spelling import fold_spelling, title_variants


def test_a_title_is_also_spelt_without_its_brackets_and_its_tail():
    assert title_variants("Cólera (agudo), NEOM") == {"colera agudo neom", "colera neom", "colera"}


def test_folding_drops_case_accents_and_punctuation():
    assert fold_spelling(" Ёж-मधुमेह! ") == "еж मधुमेह"
    assert fold_spelling("Déficit_de B-12.") == "deficit de b 12"
    assert fold_spelling("β_B-12.") == "β b 12"
    assert fold_spelling("?!") == ""
