"""A study file gives a valid study, or one message that names the line and the fix."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from protocol.config.yaml_file import YamlFile
from protocol.errors import RefusedError
from protocol.study.study import Study

TWO = "name: two\nclinics:\n  north: {data: north.csv}\n  south: {data: south.csv}\n"


def read(tmp_path, content):
    path = tmp_path / "study.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return YamlFile(path).read(Study)


def test_the_smallest_study_takes_the_defaults(tmp_path):
    study = read(tmp_path, TWO)
    assert [schedule.kind for schedule in study.schedules] == ["chain", "local"]
    assert study.order_of(study.schedule) == ("north", "south")
    assert (study.seed, study.labels, study.genesis.ontologies) == (0, None, ("icd10cm",))


def test_names_stay_as_they_were_typed(tmp_path):
    content = "\ufeffname: 2024\r\nschedule: {order: [007, no]}\r\nclinics: {no: {}, 007: {}}\r\n"
    study = read(tmp_path, content)
    assert (study.name, study.schedule.order) == ("2024", ("007", "no"))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("shedule: chain", "line 5: unknown key 'shedule'. Did you mean 'schedule'"),
        ("  west: {dat: x}", "line 5: unknown key 'clinics.west.dat'. Did you mean 'data'"),
        ("schedule: {order: [north, sout]}", "names 'sout'.* Did you mean 'south'"),
        ("schedule: {order: [north, north]}", "'north' twice"),
        ("schedule: {kind: star}", "line 5: 'schedule.kind' is 'star', but should be 'chain'"),
        ("schedule: {laps: 2}", "has no laps"),
        ("  w: {role: evaluate}\nschedule: {order: [w]}", "role: evaluate"),
        ("  north: {}", "line 5: 'north' is already given on line 3"),
        ("  North: {}", "differ only in case"),
        ("  ../up: {}", "cannot name a clinic"),
        ("  latest: {}", "already names a checkpoint"),
        ("absent: {action: skip, after: 3}", "line 5: '3' is not a length of time"),
        ("seed: many", "line 5: 'seed' is 'many'"),
        ("labels: [a", "not valid YAML"),
    ],
)
def test_mistakes_are_named_with_their_place(tmp_path, more, message):
    with pytest.raises(RefusedError, match=message):
        read(tmp_path, TWO + more)


def test_a_yaml_tag_runs_no_code(tmp_path):
    with pytest.raises(RefusedError):
        read(tmp_path, TWO + f"seed: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    assert not (tmp_path / "made").exists()


keys = st.sampled_from([*Study.model_fields, "kind", "order", "laps", "data", "role", "a"])
values = st.recursive(
    st.none() | st.integers() | st.sampled_from(["a", "ring", "", "evaluate"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


@given(
    st.dictionaries(keys, values, max_size=2).map(
        lambda changes: yaml.safe_dump({"name": "x", "clinics": {"a": {}}} | changes)
    )
    | st.binary(max_size=40)
)
def test_any_file_gives_a_study_that_survives_json_or_one_message(tmp_path, content):
    try:
        study = read(tmp_path, content)
        sound = Study.parse(study.canonical(), "json") == study
    except RefusedError as error:
        sound = str(error).startswith(str(tmp_path))
    assert sound
