"""The stack's own outputs, as its last update left them."""

from collections.abc import Iterator
from contextlib import contextmanager

import pulumi

from okd_infra.engine import internals
from okd_infra.errors import UserError


class LastOutputs:
    def __init__(self) -> None:
        self.values, self._secret_names = internals.read_own_outputs()

    def keep(self, *names: str) -> None:
        """Exports these outputs again, unchanged.

        With no preview, an older Pulumi saves the outputs of a failed program, and so loses the
        rest.
        """
        for name in names:
            value, is_secret = self.values[name], name in self._secret_names
            pulumi.export(name, pulumi.Output.secret(value) if is_secret else value)

    @contextmanager
    def kept_if_refused(self) -> Iterator[None]:
        """Keeps all of the last outputs if the block raises an error for the user."""
        try:
            yield
        except (UserError, pulumi.RunError) as error:
            self.keep(*self.values)
            raise pulumi.RunError(str(error)) from None
