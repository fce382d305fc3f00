"""Pulumi's gRPC definitions, loaded from the SDK without the second that importing it takes."""

import importlib
import importlib.util
import sys
import types
from pathlib import Path

_package = sys.modules["pulumi_protocol"] = types.ModuleType("pulumi_protocol")
_package.__path__ = [str(Path(importlib.util.find_spec("pulumi").origin).parent / "runtime/proto")]

engine = importlib.import_module("pulumi_protocol.engine_pb2")
engine_grpc = importlib.import_module("pulumi_protocol.engine_pb2_grpc")
plugin = importlib.import_module("pulumi_protocol.plugin_pb2")
provider = importlib.import_module("pulumi_protocol.provider_pb2")
provider_grpc = importlib.import_module("pulumi_protocol.provider_pb2_grpc")
