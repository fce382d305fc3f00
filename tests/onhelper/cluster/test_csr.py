"""Which certificate requests are approved: by the rules alone, and by a real API server."""

import base64
import re

import pytest

from okd_infra.onhelper.cluster import approver, csr, kube
from okd_infra.render import facts
from tests.stacks import plan_of
from tests.testbed import tools
from tests.testbed.okd.cluster import control_plane
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.cluster.csr import CLIENT, KIND, SERVING, build
from tests.testbed.waiting import wait_until

LAB = facts.lab(plan_of("workers.w: {count: 3, firstIp: 192.168.7.61}"))
OWN = ["w-1", "192.168.7.61"]
READY = "w-3"
BOOTSTRAPPER, ADMIN = "the bootstrapper", "an administrator"
FULL_NAME = "w-1.okd.lab.test"


def client(node="w-1", by=BOOTSTRAPPER, **options):
    return by, build(node, CLIENT, **options)


def serving(node="w-1", by="w-1", names=OWN, **options):
    return by, build(node, SERVING, names=names, **options)


VALID = {
    "client": client(),
    "client, by its full name": client(FULL_NAME),
    "client, with an RSA key's usages": client(
        usages=["digital signature", "key encipherment", "client auth"]
    ),
    "serving": serving(),
    "serving, by its full name": serving(FULL_NAME, FULL_NAME, ["W-1.okd.lab.test", OWN[1]]),
    "serving, for a Ready node": serving(READY, READY, [READY]),
}
WRONG = {
    "unknown name": (client("unknown"), "no planned node"),
    "the bootstrap node": (client("bootstrap"), "no planned node"),
    "the helper": (client("helper"), "no planned node"),
    "a planned name in another zone": (client("w-1.other.test"), "no planned node"),
    "a user, not a node": (client(common_name="w-1"), "no planned node"),
    "localhost": (client("localhost"), "got no name"),
    "localhost.localdomain": (client("localhost.localdomain"), "got no name"),
    "already Ready": (client(READY), "already Ready"),
    "client, by another node": (client(by="w-2"), "comes from system:node:w-2"),
    "client, by an administrator": (client(by=ADMIN), "not from the node bootstrapper"),
    "client, with a name": (client(names=["w-1"]), "needs no alternative names"),
    "client, with a URI": (client(names=["spiffe://w-1"]), "needs no alternative names"),
    "client, for serving": (client(usages=["digital signature", "server auth"]), "usages"),
    "another organisation": (client(organizations=["system:admins"]), "organisation"),
    "a second organisation": (client(organizations=["system:nodes", "admins"]), "organisation"),
    "no organisation": (serving(organizations=[]), "organisation"),
    "serving, by another node": (serving(by="w-2"), "not from that node"),
    "serving, by the bootstrapper": (serving(by=BOOTSTRAPPER), "not from that node"),
    "another node's address": (serving(names=["w-1", "192.168.7.62"]), "asks for '192.168.7.62'"),
    "an extra name": (serving(names=[*OWN, "api.okd.lab.test"]), "asks for 'api.okd.lab.test'"),
    "a wildcard": (serving(names=["*.okd.lab.test"]), r"asks for '\*"),
    "a URI": (serving(names=[*OWN, "spiffe://w-1"]), "not host names"),
    "an e-mail address": (serving(names=[*OWN, "w-1@lab.test"]), "not host names"),
    "no names": (serving(names=[]), "not host names"),
    "serving and client": (
        serving(usages=["digital signature", "server auth", "client auth"]),
        "usages",
    ),
    "two requests in one": (
        client(pem=base64.b64decode(client()[1]["spec"]["request"]).decode() * 2),
        "well-formed",
    ),
}


def as_filed(by, request):
    """With what the API server adds."""
    accounts = "system:serviceaccounts"
    username, groups = {
        BOOTSTRAPPER: (
            f"system:serviceaccount:{control_plane.MCO}:node-bootstrapper",
            [accounts, f"{accounts}:{control_plane.MCO}"],
        ),
        ADMIN: ("system:admin", ["system:masters"]),
    }.get(by, (f"system:node:{by}", ["system:nodes"]))
    spec = request["spec"] | {"username": username, "groups": [*groups, "system:authenticated"]}
    return request | {"spec": spec}


@pytest.mark.parametrize("case", VALID)
def test_a_planned_nodes_request_meets_no_objection(case):
    verdict = csr.review(as_filed(*VALID[case]), LAB, [READY])
    assert verdict.objection is None
    assert verdict.node in ("w-1", READY)


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_request_is_told_why(case):
    filed, why = WRONG[case]
    assert re.search(why, csr.review(as_filed(*filed), LAB, [READY]).objection)


@pytest.mark.parametrize("garbage", ["", "not base64!", "aGVsbG8=", "é"])
def test_garbage_is_an_objection_and_no_crash(garbage):
    request = as_filed(*client())
    request["spec"]["request"] = garbage
    assert "well-formed" in csr.review(request, LAB, []).objection


def test_an_unknown_name_cannot_send_escape_codes_to_the_terminal():
    verdict = csr.review(as_filed(*client("\x1b[2Jw-1\n")), LAB, [])
    assert verdict.objection and verdict.node.isprintable()


def test_only_undecided_requests_of_kubelets_are_pending():
    request = as_filed(*client())
    assert csr.is_pending(request) and csr.is_pending(request | {"status": {}})
    assert not csr.is_pending(request | {"status": {"conditions": [{"type": "Denied"}]}})
    assert not csr.is_pending({"spec": {"signerName": "kubernetes.io/kube-apiserver-client"}})


def test_a_real_api_server_signs_the_valid_requests_and_no_other(helper, tmp_path):
    tools.require(*control_plane.PROGRAMS)
    with control_plane.ControlPlane(tmp_path / "plane", LAB["zone"]) as plane:

        def file(by, request):
            special = {BOOTSTRAPPER: plane.as_bootstrapper(), ADMIN: plane.api}
            return (special.get(by) or plane.as_node(by)).create(request)["metadata"]["name"]

        def are_signed(names):
            return all("certificate" in plane.api.get(KIND, name)["status"] for name in names)

        def reasons(name):
            return [c["reason"] for c in plane.api.get(KIND, name)["status"].get("conditions", [])]

        status = {"conditions": [{"type": "Ready", "status": "True"}]}
        plane.api.create(resource("Node", READY, status=status))
        wrong = {file(*filed): case for case, (filed, _) in WRONG.items()}
        waiting = file(*client("w-2"))
        addresses = ["127.0.0.9", "127.0.0.1"]  # the client must pass over the first
        api = kube.Api(
            plane.kubeconfig.read_text(), f"api-int.{LAB['zone']}", addresses, plane.port
        )
        with approver.approving(api, LAB):
            wait_until(lambda: are_signed([waiting]), "the first approval", timeout=60)
            # The round that approved that one has also seen all the wrong ones.
            valid = [file(*filed) for filed in VALID.values()]
            wait_until(lambda: are_signed(valid), "the valid requests", timeout=60)
        # Kubernetes itself approves an administrator's request, with a reason of its own.
        ours = {name for name in (*wrong, *valid) if "PlannedNode" in reasons(name)}
        assert ours == set(valid)
        assert {wrong[name] for name in wrong if reasons(name)} <= {"client, by an administrator"}


def filed(second, signer=SERVING, outcome="Approved"):
    request = build("w-1", signer, names=OWN)
    request["spec"]["username"] = "system:node:w-1"
    request["metadata"]["creationTimestamp"] = f"1970-01-01T00:00:{second}Z"
    return request | {"status": {"conditions": [{"type": outcome, "status": "True"}]}}


@pytest.mark.parametrize(
    ("listed", "now", "unserved"),
    [
        pytest.param([], 40, ["w-1"], id="none yet"),
        pytest.param([filed(30)], 40, [], id="in the Node's own second"),
        pytest.param([filed(29)], 40, ["w-1"], id="the earlier VM's"),
        pytest.param([filed(29), filed(31), filed(32)], 40, [], id="the earlier VM's and its own"),
        pytest.param([filed(31, outcome="Denied")], 40, ["w-1"], id="denied"),
        pytest.param([filed(31, CLIENT)], 40, ["w-1"], id="a client's"),
        pytest.param([], 7200, [], id="cleared away"),
    ],
)
def test_a_node_is_served_by_a_request_that_is_no_older_than_it(listed, now, unserved):
    node = {"metadata": {"creationTimestamp": "1970-01-01T00:00:30Z"}}
    assert csr.uncertified(LAB, {"w-1": node, "unknown": node}, listed, now) == unserved
