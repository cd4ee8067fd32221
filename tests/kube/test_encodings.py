"""Protobuf and JSON give the same snapshot. The real API server writes both, from seeded objects put into its etcd."""

import json
import random
from contextlib import closing
from datetime import datetime
from typing import Annotated, Literal, get_args, get_origin

import msgspec
import pytest
import urllib3

from placement.engine.cluster.objects import UnreadableObject
from placement.kube import envelopes, errors, faults, protobuf, read, replies, shapes
from placement.kube.connection import JSON, Connection, Credentials
from placement.kube.numbering import NUMBERINGS
from placement.kube.resources import PODS, RESOURCES
from placement.sandbox import manifests as m
from placement.sandbox.cluster import Sandbox
from placement.sandbox.tools import DEFAULT_VERSION
from tests.benchmarks import filling
from tests.kube.servers import Tunnel
from tests.support import mutations

pytestmark = [pytest.mark.real_parts, pytest.mark.xdist_group("encodings")]

IN_PROTOBUF = [resource for resource in RESOURCES if resource.accept != JSON]
OBJECTS_A_KIND = 60
# By field, words that the converters look for. Any other text is made of the field's name.
WORDS = {
    "type": ["Ready", "PodScheduled", "DisruptionTarget", "ExternalName"],
    "status": ["True", "False"],
    "reason": ["Unschedulable", ""],
    "phase": ["Running", "Succeeded", ""],
    "restartPolicy": ["Always"],
    "storageClassName": ["", "zonal"],
    "clusterIP": ["None", "10.0.0.9", ""],
    "externalTrafficPolicy": ["Local", ""],
    "failedIndexes": ["1,3-5", ""],
    "apiGroups": ["", "*"],
    "apiVersions": ["v1"],
    "operations": ["CREATE"],
    "resources": ["pods"],
    "accessModes": ["ReadWriteOncePod", "ReadWriteMany"],
    "message": ['Größe "zu" <groß>\n', ""],
}


def is_demanded(field):
    """The server would refuse a rule without the one field for which we have a default."""
    return field.required or field.name == "when_unsatisfiable"


def made_up(expected, chance, share, name=""):
    """JSON of this type, with about this share of the fields that may be left out."""
    expected = faults.unwrapped(expected)
    origin, arguments = get_origin(expected), get_args(expected)
    if mutations.is_struct(expected):
        fields = [field for field in msgspec.structs.fields(expected) if is_demanded(field) or chance.random() < share]
        return {field.encode_name: made_up(field.type, chance, share, field.encode_name) for field in fields}
    if expected == shapes.Quantity:
        return chance.choice(["0", "250m", "2", "512Mi", "1e3"])
    if expected == shapes.Amount:
        return chance.choice([0, 2, "0%", "40%"])
    if origin is dict:
        return {key: made_up(arguments[1], chance, share) for key in chance.sample(["cpu", "memory", "a/b"], 2)}
    if origin is list:
        return [made_up(arguments[0], chance, share, name) for _ in range(chance.randint(1, 2))]
    if origin is Literal:
        return chance.choice(arguments)
    if origin is Annotated:
        return made_up(arguments[0], chance, share, name)
    if expected is str:
        return chance.choice(WORDS.get(name) or [f"{name.lower()}{chance.randrange(3)}"])
    if expected is datetime:
        return f"2026-01-01T00:{chance.randrange(60):02}:00Z"
    if expected is bool:
        return chance.random() < 0.6
    return 0 if chance.random() < 0.1 else chance.randint(1, 90)


def objects_of(resource, seed):
    chance = random.Random(f"{resource.kind} {seed}")
    for number in range(OBJECTS_A_KIND):
        document = made_up(resource.wire_type, chance, share=chance.choice((0.4, 0.8, 1)))
        document["metadata"] |= {"name": f"s{seed}-{number}", "namespace": "shop" * resource.namespaced}
        document["metadata"].pop("resourceVersion", None)
        yield document | {"kind": resource.kind}


@pytest.fixture(scope="module", params=["1.25.3", DEFAULT_VERSION])
def server(request):
    with Sandbox(request.param, schedule=False) as running:
        running.before = read.read_all(running.api.connection, {})
        for resource in IN_PROTOBUF:
            filling.fill(running, objects_of(resource, seed=0))
        # The objects of a kind were written at one version, and a watch ends at the first event of the newest.
        running.create({"kind": "PriorityClass", "metadata": {"name": "written-last"}, "value": 1})
        yield running


def body_of(server, resource, accept):
    return b"".join(server.api.connection.stream(resource.path(), {}, accept))


def without_blanks(value):
    """The encodings differ in which blank texts, flags and lists they leave out."""
    if isinstance(value, dict):
        return {
            key: without_blanks(item) for key, item in value.items() if item not in ("", None, []) and item is not False
        }
    return list(map(without_blanks, value)) if isinstance(value, list) else value


def test_only_custom_kinds_and_those_with_a_template_are_json():
    in_json = {resource.kind for resource in RESOURCES if resource not in IN_PROTOBUF}
    assert in_json == {"Deployment", "StatefulSet", "ReplicaSet", "Rollout", "NodePool"}


@pytest.mark.parametrize("how", ["listed", "watched"])
def test_both_encodings_give_the_same_snapshot(server, monkeypatch, how):
    monkeypatch.setattr(read, "PAGE_SIZE", 25)
    versions = {field: changes.version for field, changes in server.before.items() if how == "watched"}
    from_protobuf = read.read_all(server.api.connection, versions)
    monkeypatch.setattr(envelopes, "PROTOBUF_OR_JSON", JSON)
    from_json = read.read_all(server.api.connection, versions)
    for resource in IN_PROTOBUF:
        ours, theirs = from_protobuf[resource.field], from_json[resource.field]
        assert ours.listed == theirs.listed == (how == "listed")
        # As the mirror stores them, so that the order of keys counts too.
        assert ours.objects.keys() == theirs.objects.keys()
        for name, value in ours.objects.items():
            assert msgspec.json.encode(value).decode() == msgspec.json.encode(theirs.objects[name]).decode()
        readable = [value for value in ours.objects.values() if not isinstance(value, UnreadableObject)]
        assert len(ours.objects) >= OBJECTS_A_KIND and len(readable) > OBJECTS_A_KIND / 2, resource.kind
    assert any(isinstance(value, UnreadableObject) for value in from_protobuf["pods"].objects.values())


def differing_objects(server, resource):
    """Compares the wire values, which hold more than the converters keep."""
    body = body_of(server, resource, resource.accept)
    assert envelopes.is_protobuf(body)
    encoded = protobuf.decode(envelopes.message(body), replies._EncodedPage).items
    differing = []
    for item, written in zip(encoded, json.loads(body_of(server, resource, JSON))["items"], strict=True):
        try:
            theirs = msgspec.convert(written, resource.wire_type)
        except msgspec.ValidationError:
            continue
        ours = protobuf.decode(item, resource.wire_type)
        if without_blanks(msgspec.to_builtins(ours)) != without_blanks(msgspec.to_builtins(theirs)):
            differing.append((ours, theirs))
    return differing


def test_every_field_has_its_number_and_a_wrong_one_is_noticed(server, monkeypatch):
    for resource in IN_PROTOBUF:
        assert differing_objects(server, resource) == []
    monkeypatch.setitem(NUMBERINGS[shapes.PodTerm].numbers, "namespaces", 7)
    monkeypatch.setattr(protobuf, "_reader_of", protobuf.cache(protobuf._reader_of.__wrapped__))
    assert differing_objects(server, PODS)


def test_a_list_that_is_cut_short_anywhere_is_not_taken_for_a_shorter_one(server):
    body = body_of(server, PODS, PODS.accept)
    assert replies.page(PODS, body).length == OBJECTS_A_KIND
    # The last four bytes are two blank fields of the envelope.
    for length in (*range(200), *range(200, len(body) - 4, 997), len(body) - 5):
        with pytest.raises(errors.Unreadable, match="cut short"):
            replies.page(PODS, body[:length])


def test_a_watch_gives_its_whole_events_however_its_bytes_arrive(server):
    query = {"watch": "true", "resourceVersion": server.before["pods"].version, "timeoutSeconds": 1}
    body = b"".join(server.api.connection.stream(PODS.path(), query, PODS.accept))
    assert not body.startswith(b"{")

    def names(*chunks):
        return [event.value().name for event in replies.events(PODS, iter(chunks))]

    everyone = [f"s0-{number}" for number in range(OBJECTS_A_KIND)]
    assert names(*(body[start : start + 3] for start in range(0, len(body), 3))) == everyone
    assert names(body[:-1]) == everyone[:-1]


def test_a_refusal_in_protobuf_says_what_it_does_in_json(server):
    def refusal(accept, path="/api/v1/pods", **query):
        with pytest.raises(errors.KubeError) as raised:
            list(replies.events(PODS, server.api.connection.stream(path, query, accept)))
        return type(raised.value), str(raised.value), raised.value.status

    assert "nonsense" in refusal(PODS.accept, fieldSelector="nonsense=1")[1]
    assert refusal(PODS.accept, fieldSelector="nonsense=1") == refusal(JSON, fieldSelector="nonsense=1")
    # Events are watched straight from etcd, which answers with an error inside the stream once it has been compacted.
    compaction = {"revision": server.before["pods"].version}
    assert urllib3.request("POST", f"{server.control_plane.etcd_url}/v3/kv/compaction", json=compaction).status == 200
    too_old = {"path": "/api/v1/events", "watch": "true", "resourceVersion": 1, "timeoutSeconds": 1}
    assert refusal(PODS.accept, **too_old) == refusal(JSON, **too_old)
    assert refusal(PODS.accept, **too_old)[0] is errors.Expired


def test_text_that_is_not_utf_8_loses_no_pod(server):
    item = protobuf.decode(envelopes.message(body_of(server, PODS, PODS.accept)), replies._EncodedPage).items[0]
    assert protobuf.document(item.replace(b"s0-0", b"s0-\xff"), PODS.wire_type)["metadata"]["name"] == "s0-\ufffd"


@pytest.mark.parametrize(
    ("route", "is_compressed"), [("loopback", False), ("proxy", True), ("proxy, compression disabled", False)]
)
def test_a_distant_server_is_asked_for_gzip(world, tmp_path, no_proxy_variables, monkeypatch, route, is_compressed):
    # The server compresses only answers of more than 128 KB.
    world.sandbox.create(m.service(world.ns, "large", {"padding": "x" * 200_000}))
    encodings, send = [], Connection._send

    def noting(connection, call):
        response = send(connection, call)
        if "/services" in call.target:
            encodings.append(response.headers.get("Content-Encoding"))
        return response

    with closing(Tunnel(world.sandbox.control_plane.port)) as tunnel:
        config = msgspec.yaml.decode(world.sandbox.kubeconfig.read_bytes())
        if "proxy" in route:
            proxy = {
                "proxy-url": f"http://ana:p%40ss-hush@{tunnel.address}",
                "disable-compression": "disabled" in route,
            }
            config["clusters"][0]["cluster"] |= proxy
        (tmp_path / "config").write_text(json.dumps(config))
        connection = Connection(Credentials(str(tmp_path / "config")))
        monkeypatch.setattr(Connection, "_send", noting)
        (services,) = (resource for resource in RESOURCES if resource.kind == "Service")
        assert (world.ns, "large") in read.list_objects(connection, services).objects
    assert encodings == ["gzip" if is_compressed else None]
