import pytest

from okd_infra.onhelper import update_service
from tests.testbed.okd.update_services import OKD, RELEASE_CONTROLLER, risk

OWN = "https://updates.lab.example/graph"


@pytest.mark.parametrize(
    ("present", "wanted", "expected"),
    [
        (("", "stable-4.21"), "4.21.9", ("", "stable-4.21")),
        (("", "stable-4.21"), "4.22.1", ("", "stable-4.22")),
        (("", "stable-4.22"), "4.21.9", ("", "stable-4.22")),
        (("", "fast-4.22"), "5.0.1", ("", "fast-5.0")),
        (("", "eus-4.20"), "4.21.3", ("", "stable-4.21")),
        (("", "eus-4.22"), "4.21.3", ("", "eus-4.22")),
        (("", "stable-4.21"), "4.22.0-rc.1", ("", "candidate-4.22")),
        (("", ""), "4.21.9", ("", "stable-4.21")),
        ((OWN, "stable-4.21"), "4.22.1", (OWN, "stable-4.22")),
        ((RELEASE_CONTROLLER, "stable-scos-4"), "5.0.0-okd-scos.3", (OKD, "stable-5.0")),
        ((RELEASE_CONTROLLER, "stable-4"), "4.22.0-okd-scos.ec.1", (OKD, "candidate-4.22")),
        ((OKD, "stable-5.0"), "5.0.0-okd-scos.4", (OKD, "stable-5.0")),
        ((OWN, "stable-scos-4"), "4.22.0-okd-scos.7", (OWN, "stable-4.22")),
    ],
)
def test_the_service_that_knows_a_release(present, wanted, expected):
    present = dict(zip(("upstream", "channel"), present, strict=True))
    assert tuple(update_service.for_release(present, wanted).values()) == expected


@pytest.mark.parametrize(
    ("running", "wanted", "doubts", "open_risks"),
    [
        ("a", "b", [], []),
        ("b", "a", ["lists no upgrade from b to a"], []),
        ("a", "absent", ["lists no upgrade"], []),
        ("a", "c", ["Everywhere."], ["On some hardware."]),
        ("b", "c", [], ["On some hardware."]),
    ],
)
def test_a_graphs_verdict(running, wanted, doubts, open_risks):
    into_c = [{"from": "a", "to": "c"}, {"from": "b", "to": "c"}]
    graph = {
        "nodes": [{"version": name} for name in "bca"],
        "edges": [[2, 0]],
        "conditionalEdges": [
            {"edges": into_c[:1], "risks": [risk("Everywhere.")]},
            {"edges": into_c, "risks": [risk("On some\nhardware.", applies=False)]},
        ],
    }
    verdict = update_service.by_graph(graph, "stable-4.22", running, wanted)
    for found, expected in zip(verdict, (doubts, open_risks), strict=True):
        assert all(part in line for part, line in zip(expected, found, strict=True))


def test_offline_no_risk_can_be_ruled_out():
    step = {"from": "4.21.0", "to": "4.22.1"}
    group = {"edges": [step], "risks": [risk("On some hardware.", applies=False)]}
    graph = {"nodes": [], "edges": [], "conditionalEdges": [group]}
    doubts, open_risks = update_service.by_mirrored_graph(graph, *step.values())
    assert (doubts[0].startswith("this risk may apply: On some hardware."), open_risks) == (
        True,
        (),
    )
