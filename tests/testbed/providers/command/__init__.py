"""Rules: pulumi-command 1.2.1, provider/pkg/provider."""

from .local import LocalCommand
from .remote import RemoteCommand

RESOURCES = {"command:local:Command": LocalCommand, "command:remote:Command": RemoteCommand}
