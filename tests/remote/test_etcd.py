import pytest

from okd_infra.remote.etcd import Etcd, Member, QuorumLost, risk_of_losing, why_no_api
from okd_infra.remote.ssh import Peer
from tests.remote.stand_ins import NODES, Nodes
from tests.testbed.okd.cluster.etcd import manifest


@pytest.mark.parametrize(
    ("members", "may_go"),
    [
        ("+++", True),
        ("-++", True),
        (" ++", True),
        ("+-+", False),
        ("+ +", False),
        ("+l+", False),
        ("+-+++", False),
        ("--+++", True),
    ],
)
def test_whether_the_first_may_go(members, may_go):
    """Each is healthy, down, a learner, or no member."""
    nodes = [Peer(f"m{number}", f"10.0.0.{number}") for number in range(len(members))]
    listed = [
        Member(1, node.ip, is_voter=state != "l", is_healthy=state != "-")
        for node, state in zip(nodes, members, strict=True)
        if state != " "
    ]
    assert (risk_of_losing(listed, nodes, nodes[0]) is None) == may_go


@pytest.mark.parametrize(
    ("states", "is_lost"),
    [
        pytest.param("???", False, id="no SSH"),
        pytest.param("-??", False, id="one is down, and the others may be a quorum"),
        pytest.param("o??", False, id="one is off"),
        pytest.param("oo+", True, id="two are off"),
        pytest.param("--?", True, id="two run no etcd"),
        pytest.param("+-!", True, id="one has no leader, and one runs no etcd"),
        pytest.param("+!!", False, id="one has no leader, and may only be cut off"),
    ],
)
def test_a_restore_is_advised_only_if_a_majority_is_known_to_be_down(tmp_path, states, is_lost):
    """Each runs (+), runs no etcd (-), is off (o), or is unreachable and runs (?) or not (!)."""
    nodes, off = Nodes(tmp_path), []
    for node, state in zip(NODES, states, strict=True):
        if state in "-o!":
            manifest(nodes.guests[node.name], "etcd").unlink()
        if state in "o?!":
            nodes.unreachable.add(node.name)
        if state == "o":
            off.append(node.name)
    error = why_no_api(nodes, NODES, off)
    assert (isinstance(error, QuorumLost), "restore" in str(error)) == (is_lost, is_lost)


@pytest.mark.parametrize(("has_alarm", "text"), [(False, "has its quorum"), (True, "be asked")])
def test_no_restore_is_advised_while_etcd_has_a_leader(tmp_path, has_alarm, text):
    nodes = Nodes(tmp_path)
    nodes.has_alarm = has_alarm
    message = str(why_no_api(nodes, NODES, off=()))
    assert text in message
    assert "restore" not in message


def test_a_users_container_named_etcd_is_not_the_clusters(tmp_path):
    nodes = Nodes(tmp_path)
    for guest in nodes.guests.values():
        guest.record.containers.append(("tenant", "etcd"))
    assert [member.is_healthy for member in Etcd(nodes, NODES).members] == [True] * 3
