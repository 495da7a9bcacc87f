"""Tokens, certificates, revocation and the rights of each role, over real TLS."""

import json
import stat
import time
from datetime import UTC, datetime

import grpc
import pytest

import sponge
from coordinator.registry.authority import Authority
from coordinator.server.interceptor import RIGHTS
from protocol.errors import AccessError, RefusedError, TransportError
from protocol.rpc import limits
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.credentials import Credentials
from protocol.signing.certificates import PEM, Identity, key_pem, new_key, signing_request
from tests.support.pilot.caller import METHODS, call_with_empty_request
from tests.support.processes import wait_until


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def certify(authority, like, holder, seconds=600):
    key = new_key()
    pem = authority.certify_member(holder, key.public_key(), seconds).public_bytes(PEM).decode()
    return like.model_copy(update={"certificate": pem, "key": key_pem(key).decode()})


def test_an_authority_is_never_overwritten(cli, live):
    before = (live.path / "keys/authority.pem").read_bytes()
    cli("coordinator", "init", live.path).refused("has an authority already")
    assert (live.path / "keys/authority.pem").read_bytes() == before


def test_keys_and_tokens_are_private_and_neither_sent_nor_logged(cli, live, tmp_path, caplog):
    caplog.set_level("DEBUG", "sponge")
    token, node = tmp_path / "token", tmp_path / "node"
    invited = cli(
        "coordinator", "invite", live.path, "Больница имени Сеченова номер семь", "--out", token
    )
    enrolled = cli("node", "enroll", node, token)
    assert live.coordinator.fingerprint in enrolled.out
    private = [token, node / "identity.json", live.path / "keys/authority.pem"]
    assert ([mode(path) for path in private], mode(node)) == ([0o600] * 3, 0o700)
    seen = f"{invited}{enrolled}{caplog.text}".encode() + b"".join(m for _, m in live.messages)
    seen += (live.path / "registry/registry.db").read_bytes()
    keys = [Credentials.load(node, "node").key, Credentials.from_token(token.read_text()).key]
    for secret in (token.read_text()[20:80], *(key.splitlines()[1] for key in keys)):
        assert secret.encode() not in seen
    assert not list(node.glob("*.key"))


def test_a_token_works_once_but_a_lost_reply_can_be_asked_for_again(cli, live, tmp_path):
    token = live.coordinator.invite("a")
    client, key = live.client(Credentials.from_token(token)), new_key()
    replies = [client.stub.Enroll(wire.SigningRequest(pem=signing_request(key))) for _ in "12"]
    assert replies[0] == replies[1]
    cli("node", "enroll", tmp_path / "thief", token).refused("used already")
    assert not (tmp_path / "thief/identity.json").exists()


def test_tokens_that_will_not_do(cli, live, tmp_path):
    def enrol(token):
        return cli("node", "enroll", tmp_path / "node", token)

    expired = live.coordinator.invite("a", hours=1e-5)
    revoked, good = live.coordinator.invite("b"), live.coordinator.invite("c")
    live.coordinator.revoke("b")
    enrol(expired).refused("token expired")
    enrol(revoked).refused("revoked")
    enrol(good[:-30]).refused("not a whole token")
    enrol(live.coordinator.invite("d", role="auditor")).refused("sponge study enroll")
    assert enrol("\r\n".join(good[n : n + 70] for n in range(0, len(good), 70))).status == 0
    enrol(live.coordinator.invite("e")).refused("enrolled as 'c' already")
    listed = json.loads(cli("coordinator", "members", live.path, "--json").out)
    assert [m["state"] for m in listed] == ["expired", "revoked", "enrolled", "invited", "invited"]


def test_a_token_pins_its_authority(cli, live, tmp_path):
    other = sponge.Coordinator.init(tmp_path / "other", address=f"127.0.0.1:{live.port}")
    cli("node", "enroll", tmp_path / "node", other.invite("a")).refused("foreign", status=1)
    assert not live.messages


def test_the_server_itself_refuses_foreign_expired_and_missing_certificates(live):
    genuine = live.caller("a").client.credentials
    foreign = certify(Authority.new(), genuine, genuine.identity)
    expired = certify(Authority.load(live.run.keys), genuine, genuine.identity, seconds=0.001)
    time.sleep(1.1)
    for credentials, cause in ((foreign, "foreign"), (expired, "expired")):
        with pytest.raises(AccessError, match=cause):
            live.client(credentials).stub.Hello(wire.Empty())
    live.messages.clear()
    for pems in [(bad.key.encode(), bad.certificate.encode()) for bad in (foreign, expired)] + [()]:
        tls = grpc.ssl_channel_credentials(genuine.authority.encode(), *pems)
        with grpc.secure_channel(genuine.address, tls, [("grpc.enable_http_proxy", 0)]) as channel:
            hello = channel.unary_unary(f"/{limits.SERVICE}/Hello")
            with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
                hello(b"", timeout=30)
    assert not live.messages


def test_revocation_and_expiry_act_on_open_connections(live):
    a, b = live.caller("a"), live.caller("b")
    genuine = b.client.credentials
    brief = live.client(
        certify(Authority.load(live.run.keys), genuine, genuine.identity, seconds=7)
    )
    for client in (a.client, brief):
        client.stub.Hello(wire.Empty())
    live.coordinator.revoke("a")
    with pytest.raises(AccessError, match="revoked"):
        a.beat()
    wait_until(
        lambda: datetime.now(UTC) > brief.credentials.parsed_certificate.not_valid_after_utc,
        "expiry",
    )
    with pytest.raises(AccessError, match="certificate has expired"):
        brief.stub.Hello(wire.Empty())
    assert b.beat().next_seconds == 0.1


def test_enrolling_again_replaces_the_earlier_identity(live):
    old, new = live.caller("a"), live.caller("a")
    with pytest.raises(AccessError, match="replaced"):
        old.beat()
    assert new.beat().next_seconds


def test_certificates_of_node_and_server_renew_before_they_expire(start, study, backbone):
    live = start(certificate_life="12s")
    node = live.node("north", study, backbone)
    first = Credentials.load(live.folder / "north", "node")
    future, _ = live.running(node)
    wait_until(lambda: datetime.now(UTC) > first.parsed_certificate.not_valid_after_utc, "expiry")
    renewed = Credentials.load(live.folder / "north", "node")
    assert (renewed.identity, renewed.key != first.key) == (first.identity, True)
    assert live.client(renewed).stub.Hello(wire.Empty()).software
    live.coordinator.revoke("north")
    with pytest.raises(AccessError, match="revoked"):
        future.result(60)


ALLOWED = {
    "invited": {"Enroll"},
    "node": {
        "Renew",
        "Hello",
        "Describe",
        "Pull",
        "Chain",
        "Heartbeat",
        "Take",
        "Finish",
        "Checkpoints",
        "Prepare",
        "Push",
    },
    "operator": {
        "Renew",
        "Hello",
        "Describe",
        "Pull",
        "Chain",
        "Prepare",
        "Push",
        "Submit",
        "Steer",
        "Status",
        "Examine",
        "Ledger",
    },
    "auditor": {"Renew", "Hello", "Describe", "Pull", "Chain", "Status", "Examine", "Ledger"},
}


@pytest.mark.parametrize("role", ALLOWED)
def test_each_role_has_its_own_calls_and_no_others(live, role):
    client = {
        "invited": lambda: live.client(Credentials.from_token(live.coordinator.invite("a"))),
        "node": lambda: live.caller("a").client,
    }.get(role, lambda: live.member("a", role))()

    def admitted(name):
        try:
            call_with_empty_request(client, name)
        except RefusedError as error:
            return "may not do this" not in str(error)
        return True

    assert set(RIGHTS) == set(METHODS)
    assert set(filter(admitted, METHODS)) == ALLOWED[role]


def test_a_members_certificate_cannot_serve(live):
    genuine, server = live.caller("a").client.credentials, grpc.server(None)
    posing = certify(Authority.load(live.run.keys), genuine, Identity("a", "node", "localhost"))
    tls = grpc.ssl_server_credentials([(posing.key.encode(), posing.certificate.encode())])
    port = server.add_secure_port("127.0.0.1:0", tls)
    server.start()
    try:
        with pytest.raises(TransportError, match="foreign"):
            live.client(genuine.model_copy(update={"address": f"localhost:{port}"})).stub.Hello(
                wire.Empty()
            )
    finally:
        server.stop(0)
