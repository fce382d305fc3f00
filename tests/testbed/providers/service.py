"""The provider side of Pulumi's protocol.

It declares that it takes no secrets, so the engine sends plain values and marks as secret each
output that has the name of a secret input. The real plugins end with the same state.
"""

import functools
import os
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import any_pb2, empty_pb2, json_format, struct_pb2
from google.rpc import status_pb2

from . import protocol, values
from .protocol import provider as messages
from .resource import Failure

MESSAGE_SIZE = 400 << 20


def serve(description, resources, engine_address):
    options = [("grpc.max_receive_message_length", MESSAGE_SIZE)]
    server = grpc.server(ThreadPoolExecutor(64), options=options)
    service = Service(description, resources, engine_address)
    protocol.provider_grpc.add_ResourceProviderServicer_to_server(service, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    # Like a real plugin, it does not outlive an engine that was killed.
    engine_pid = os.getppid()
    while os.getppid() == engine_pid:
        time.sleep(1)
    os._exit(1)


def _reporting(method):
    @functools.wraps(method)
    def call(service, request, context):
        resource = None
        try:
            resource = service.resource(request.urn)
            return method(service, request, resource)
        except Failure as failure:
            message = str(failure)
            if failure.state:
                context.set_trailing_metadata(_half_made(resource, failure))
        except Exception:
            message = f"the stand-in broke: {traceback.format_exc()}"
        return context.abort(grpc.StatusCode.UNKNOWN, message)

    return call


class Service(protocol.provider_grpc.ResourceProviderServicer):
    def __init__(self, description, resources, engine_address):
        self._description = description
        self._resources = resources
        self._engine = protocol.engine_grpc.EngineStub(grpc.insecure_channel(engine_address))
        self._config = {}

    def resource(self, urn):
        if (token := _token(urn)) not in self._resources:
            raise Failure(f"the stand-in has no resource type {token}")
        name = urn.split("::", 3)[3]
        return self._resources[token](name, self._config, functools.partial(self._log, urn))

    def GetPluginInfo(self, request, context):
        return protocol.plugin.PluginInfo(version=self._description["version"])

    def CheckConfig(self, request, context):
        return messages.CheckResponse(inputs=request.news)

    def DiffConfig(self, request, context):
        return messages.DiffResponse()

    def Configure(self, request, context):
        self._config = _read(request.args)
        return messages.ConfigureResponse(supportsPreview=True)

    def Cancel(self, request, context):
        return empty_pb2.Empty()

    def Handshake(self, request, context):
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "this plugin predates the handshake")

    @_reporting
    def Check(self, request, resource):
        inputs = _read(request.news)
        wanted = {"kind": "object", "fields": self._fields(request.urn)}
        problems = list(values.type_errors(inputs, wanted)) or resource.problems(inputs)
        failures = [messages.CheckFailure(property=path, reason=why) for path, why in problems]
        return messages.CheckResponse(inputs=_write(inputs), failures=failures)

    @_reporting
    def Diff(self, request, resource):
        state, planned = self._plan(request, resource)
        fields = {*self._fields(request.urn), *(k for k in planned if planned[k] == values.UNKNOWN)}
        old, new = ({k: v for k, v in side.items() if k in fields} for side in (state, planned))
        response = messages.DiffResponse(hasDetailedDiff=True, changes="DIFF_NONE")
        for path, kind in values.changes(old, new):
            top = path.replace("[", ".").partition(".")[0]
            response.changes = response.DIFF_SOME
            if top not in response.diffs:
                response.diffs.append(top)
            if resource.replaces(path, planned):
                kind += "_REPLACE"
                response.replaces.append(top)
            response.detailedDiff[path].kind = messages.PropertyDiff.Kind.Value(kind)
        return response

    @_reporting
    def Create(self, request, resource):
        planned = resource.planned(_read(request.properties), {})
        if request.preview:
            return messages.CreateResponse(properties=_write(resource.preview(planned)))
        state = resource.create(planned)
        return messages.CreateResponse(id=resource.id_of(state), properties=_write(state))

    @_reporting
    def Read(self, request, resource):
        if (state := resource.read(_read(request.properties))) is None:
            return messages.ReadResponse()
        inputs = resource.refreshed_inputs(_read(request.inputs), state)
        return messages.ReadResponse(id=request.id, properties=_write(state), inputs=_write(inputs))

    @_reporting
    def Update(self, request, resource):
        state, planned = self._plan(request, resource)
        state = resource.preview(planned) if request.preview else resource.update(state, planned)
        return messages.UpdateResponse(properties=_write(state))

    @_reporting
    def Delete(self, request, resource):
        resource.delete(_read(request.properties))
        return empty_pb2.Empty()

    def _fields(self, urn):
        return self._description["types"][_token(urn)]

    def _plan(self, request, resource):
        state = _read(request.olds)
        planned = resource.planned(_read(request.news), state)
        return state, values.ignoring(request.ignoreChanges, state, planned)

    def _log(self, urn, severity, text, ephemeral=False):
        request = protocol.engine.LogRequest(
            severity=severity, message=text, urn=urn, ephemeral=ephemeral
        )
        self._engine.Log(request)


def _half_made(resource, failure):
    detail = any_pb2.Any()
    detail.Pack(
        messages.ErrorResourceInitFailed(
            id=resource.id_of(failure.state),
            properties=_write(failure.state),
            reasons=[str(failure)],
        )
    )
    code = grpc.StatusCode.UNKNOWN.value[0]
    status = status_pb2.Status(code=code, message=str(failure), details=[detail])
    return [("grpc-status-details-bin", status.SerializeToString())]


def _token(urn):
    return urn.split("::")[2].rpartition("$")[2]


def _read(struct):
    return values.plain(json_format.MessageToDict(struct))


def _write(properties):
    return json_format.ParseDict(properties, struct_pb2.Struct())
