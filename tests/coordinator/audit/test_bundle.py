"""Writing bundles, and refusing those that are damaged or unsafe."""

import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sponge
from coordinator.audit import bundle as bundles
from tests.support.forgery import flipped
from tests.support.studies import markers_in


@pytest.fixture(scope="module")
def bundle(finished, tmp_path_factory):
    sponge.audit_bundle(finished.path, out := tmp_path_factory.mktemp("bundle") / "bundle.zip")
    return out


def members(bundle):
    with zipfile.ZipFile(bundle) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def packed_as(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return path


def test_a_bundle_proves_all_that_its_run_does_and_holds_no_secret(bundle, finished, anchors):
    verification = sponge.audit_verify(bundle, **anchors)
    assert (verification.ok, verification.warnings) == (True, [])
    assert verification == sponge.audit_verify(finished.path, **anchors)
    assert not markers_in(bundle.read_bytes())
    assert b"PRIVATE KEY" not in bundle.read_bytes()


def test_a_bad_bundle_is_refused_with_the_cause_and_nothing_is_written(
    cli, bundle, tmp_path, monkeypatch
):
    (inner := tmp_path / "inner").mkdir()
    monkeypatch.chdir(inner)
    bad, files = inner / "bad.zip", members(bundle)
    link = zipfile.ZipInfo(f"files/{'1' * 64}")
    link.external_attr = 0o120777 << 16
    assert cli("audit", "verify", packed_as(bad, {**files, "files/": b""})).status == 0
    for more, cause in [
        ({"../outside": b"x"}, "points outside"),
        ({"files/../../outside": b"x"}, "points outside"),
        ({str(tmp_path / "outside"): b"x"}, "points outside"),
        ({"..\\outside": b"x"}, "points outside"),
        ({link: b"../../outside"}, "link"),
        ({"notes.txt": b"x"}, "no part of a bundle"),
        ({f"files/{'0' * 64}": bytes(40_000_000)}, "oversized"),
        ({"bundle.json": b'{"format_version":3}'}, "newer Sponge"),
    ]:
        cli("audit", "verify", packed_as(bad, files | more)).refused(cause)
    for content, cause in [(bundle.read_bytes()[:-100], "cut off"), (b"", "not a bundle")]:
        bad.write_bytes(content)
        cli("audit", "verify", bad).refused(cause)
    smuggling = packed_as(bad, files | {f"files/{'0' * 64}": b"x"})
    cli("audit", "verify", smuggling).refused("no checkpoint names", status=1)
    for limit in ("LARGEST_BUNDLE", "LARGEST_FILE", "MOST_MEMBERS", "LONGEST_RECORD"):
        with monkeypatch.context() as patch:
            patch.setattr(bundles, limit, 10)
            cli("audit", "verify", bundle).refused("oversized")
    assert sorted(tmp_path.rglob("*")) == [inner, bad]


@given(data=st.data())
def test_damage_anywhere_is_found_unless_it_leaves_the_content_whole(bundle, tmp_path, data):
    content, bad = bundle.read_bytes(), tmp_path / "bad.zip"
    # The archive's own tables are at its end.
    place = data.draw(st.integers(0, len(content) - 1) | st.integers(-2000, -1))
    bad.write_bytes(data.draw(st.sampled_from([flipped(content, place, 255), content[:place]])))
    try:
        passed = sponge.audit_verify(bad).ok
    except sponge.BAD_INPUT:
        passed = False
    assert not passed or members(bad) == members(bundle)


def test_no_bundle_is_written_of_a_broken_run_or_over_another_file(cli, copy, tmp_path):
    out, other = tmp_path / "out.zip", tmp_path / "other.txt"
    other.write_text("mine")
    cli("audit", "bundle", copy, "--out", other).refused("not an earlier bundle")
    with zipfile.ZipFile(other, "w") as archive:
        archive.writestr("bundle.json", '{"resourceType": "Bundle"}')
    cli("audit", "bundle", copy, "--out", other).refused("not an earlier bundle")
    assert [cli("audit", "bundle", copy, "--out", out).status for _ in "12"] == [0, 0]
    before = out.read_bytes()
    next((copy / "registry/files").iterdir()).write_bytes(b"junk")
    cli("audit", "bundle", copy, "--out", out).refused("damaged")
    assert (out.read_bytes(), sorted(tmp_path.iterdir())) == (before, [copy, other, out])
