"""The check that keeps Ray on loopback can fail. These traces are text, and open no socket."""

import pytest

from tests.support.socket_trace import require_loopback, tracer

IPV4 = '7 connect(3, {{sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("{}")}}, 16) = 0\n'
IPV6 = '7 bind(3, {{sa_family=AF_INET6, inet_pton(AF_INET6, "{}", &sin6_addr)}}, 28) = 0\n'
LOOPBACK = IPV4.format("127.0.0.1") + IPV6.format("::1") + IPV6.format("::ffff:127.0.0.1")


def test_a_trace_on_loopback_passes(tmp_path):
    (log := tmp_path / "trace").write_text(LOOPBACK)
    require_loopback(log)


@pytest.mark.parametrize(
    ("call", "address"),
    [(IPV4, "192.0.2.1"), (IPV4, "0.0.0.0"), (IPV6, "2001:db8::1"), (IPV6, "::")],
    ids=["outside", "every interface", "outside, IPv6", "every interface, IPv6"],
)
def test_one_other_address_fails(tmp_path, call, address):
    (log := tmp_path / "trace").write_text(LOOPBACK + call.format(address))
    with pytest.raises(AssertionError, match=f"Not on loopback: .'{address}'"):
        require_loopback(log)


def test_an_empty_trace_fails(tmp_path):
    (log := tmp_path / "trace").touch()
    with pytest.raises(AssertionError, match="no address"):
        require_loopback(log)


@pytest.mark.parametrize(
    ("everything", "outcome"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)]
)
def test_without_strace_the_check_skips_and_in_ci_fails(tmp_path, monkeypatch, everything, outcome):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SPONGE_TEST_EVERYTHING", everything)
    log = tmp_path / "trace"
    assert tracer(log) == []
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="strace") as raised:
        require_loopback(log)
    assert raised.type is outcome
