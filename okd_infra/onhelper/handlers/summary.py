"""Returns the facts that the stack saves in its record at the end of an update."""

from __future__ import annotations

from ..cluster import kube, version
from ..host import state
from ..protocol import SUMMARY, LabRequest, Summary


@SUMMARY.handled_by
def summary(request: LabRequest) -> Summary:
    info = version.cluster_info(kube.client(request["lab"]))
    return Summary(identity=state.credentials(), about=info, finished=state.load().finished)
