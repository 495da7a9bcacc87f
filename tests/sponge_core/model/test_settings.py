"""Model settings can be given flat or in groups, and are always stored flat."""

import pytest

from sponge_core.errors import InputError
from sponge_core.model.settings import ModelSettings


def test_grouped_settings_equal_flat_ones():
    grouped = {"epochs": 2, "training": {"head_lr": 0.01}, "encoder": {"window": 30}, "lens": False}
    flat = {"epochs": 2, "head_lr": 0.01, "window": 30, "lens": False}
    assert ModelSettings.flatten(grouped) == ModelSettings.flatten(flat) == flat
    assert ModelSettings(**grouped) == ModelSettings(**flat)
    assert ModelSettings(**grouped).model_dump().items() >= flat.items()


def test_a_grouped_setting_overrides_its_profile():
    settings = ModelSettings(profile="paper", subnetworks={"adapters": 3})
    assert (settings.adapters, settings.projections) == (3, 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lens": True, "head": {"lens": True}}, "both alone and under 'head'"),
        ({"head": {"head_lr": 1}}, "Move it under 'training'"),
        ({"training": {"epochs": 1}}, "Move it out of the group"),
        ({"training": {"head_rl": 1}}, "Did you mean 'head_lr'"),
        ({"trainig": {"head_lr": 1}}, "Did you mean 'training'"),
        ({"training": 3}, "must hold settings"),
    ],
)
def test_a_misplaced_setting_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        ModelSettings.flatten(settings)
    with pytest.raises(ValueError, match=message):
        ModelSettings(**settings)


def test_every_setting_is_described_and_in_at_most_one_group():
    fields = ModelSettings.model_fields
    grouped = [key for group in ModelSettings.GROUPS.values() for key in group.model_fields]
    main = ["profile", "method", "options", "recipe", "backbone", "epochs"]
    assert sorted([*main, *grouped]) == sorted(fields)
    assert not fields.keys() & ModelSettings.GROUPS.keys()
    assert [key for key, field in fields.items() if not field.description] == []


def test_the_paper_profile_survives_storage():
    settings = ModelSettings(profile="paper", most_tokens=0, patience=0)
    assert ModelSettings.from_stored(settings.model_dump(mode="json")) == settings
