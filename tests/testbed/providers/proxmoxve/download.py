"""download.File. Rules: fwprovider/nodes/resource_download_file.go."""

from typing import ClassVar

from ..resource import Failure, Resource
from ..values import UNKNOWN
from .client import ApiError, Client


class DownloadedFile(Resource):
    defaults: ClassVar[dict] = {
        "overwrite": True,
        "overwriteUnmanaged": False,
        "uploadTimeout": 600,
        "verify": True,
    }
    replaced_by = "url|checksum|checksumAlgorithm|fileName|nodeName|datastoreId|contentType"

    def problems(self, inputs):
        if ("checksum" in inputs) != ("checksumAlgorithm" in inputs):
            return [("checksum", "checksum and checksumAlgorithm must be specified together")]
        if "decompressionAlgorithm" in inputs:
            return [("decompressionAlgorithm", "not in the stand-in")]
        return []

    def planned(self, inputs, state):
        computed = {key: state[key] for key in ("fileName", "size") if key in state}
        planned = computed | super().planned(inputs, state)
        # A refresh that saw the URL's size move has the next update fetch it again.
        if planned["overwrite"] and state.get("urlSize", state.get("size")) != state.get("size"):
            planned["url"] = UNKNOWN
        return planned

    def preview(self, planned):
        return {"fileName": UNKNOWN, "size": UNKNOWN, **planned}

    def id_of(self, state):
        return f"{state['datastoreId']}:{state['contentType']}/{state['fileName']}"

    def create(self, planned):
        client = Client(self.config)
        state = {"fileName": self._metadata(client, planned)["filename"], **planned}
        request = {
            "url": state["url"],
            "content": state["contentType"],
            "filename": state["fileName"],
            "verify-certificates": state["verify"],
        }
        if "checksum" in state:
            request["checksum"] = state["checksum"]
            request["checksum-algorithm"] = state["checksumAlgorithm"]
        try:
            client.task("POST", f"{_storage(state)}/download-url", request)
        except ApiError as error:
            if "refusing to override existing file" not in str(error):
                raise Failure(f"Error downloading file from url: {error}") from None
            if not state["overwriteUnmanaged"]:
                raise Failure(f"File already exists in the datastore: {error}") from None
            self.delete(state)
            client.task("POST", f"{_storage(state)}/download-url", request)
        return {**state, "size": self._volume(client, state)["size"]}

    def read(self, state):
        """Any error counts as a missing file, so a refresh forgets one on a host that is down."""
        client = Client(self.config)
        try:
            volume = self._volume(client, state)
        except ApiError as error:
            self.log("WARNING", f"The file does not exist in datastore: {error}")
            return None
        if not volume:
            return None
        state = {**state, "size": volume["size"]}
        if state["overwrite"]:
            state["urlSize"] = self._metadata(client, state)["size"]
        return state

    def delete(self, state):
        Client(self.config).task("DELETE", f"{_storage(state)}/content/{self.id_of(state)}")

    def _volume(self, client, state):
        listed = client.call("GET", f"{_storage(state)}/content", {"content": state["contentType"]})
        return next((volume for volume in listed if volume["volid"] == self.id_of(state)), None)

    def _metadata(self, client, state):
        query = {"url": state["url"], "verify-certificates": state["verify"]}
        return client.call("GET", f"/nodes/{state['nodeName']}/query-url-metadata", query)


def _storage(state):
    return f"/nodes/{state['nodeName']}/storage/{state['datastoreId']}"
