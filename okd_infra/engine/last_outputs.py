"""The stack's own outputs, as its last update left them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pulumi

from okd_infra.engine import internals
from okd_infra.errors import UserError


class LastOutputs:
    def __init__(self) -> None:
        # The invoke adds a provider to the state. The stack must stay its first resource.
        if stack := pulumi.runtime.get_root_resource():
            internals.awaited(stack.urn.future())
        # A StackReference would stay in the state, where a rename or a refresh trips over it.
        name = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
        read = pulumi.runtime.invoke("pulumi:pulumi:readStackOutputs", {"name": name}).value or {}
        self.values: dict[str, Any] = read.get("outputs") or {}
        self._secret_names: list[str] = read.get("secretOutputNames") or []

    def keep(self, *names: str) -> None:
        """Without a preview, an older Pulumi saves the outputs of a program that fails."""
        for name in names:
            value, is_secret = self.values[name], name in self._secret_names
            pulumi.export(name, pulumi.Output.secret(value) if is_secret else value)

    @contextmanager
    def kept_if_refused(self) -> Iterator[None]:
        try:
            yield
        except (UserError, pulumi.RunError) as error:
            self.keep(*self.values)
            raise pulumi.RunError(str(error)) from None
