"""command:remote:Command"""

from typing import ClassVar

from .common import Command

DIALLING = {"user": "root", "port": 22, "dialErrorLimit": 10, "perDialTimeout": 15}


class RemoteCommand(Command):
    defaults: ClassVar[dict] = {**Command.defaults, "connection": {**DIALLING, "proxy": DIALLING}}

    def problems(self, inputs):
        connection = inputs["connection"]
        if isinstance(connection, dict) and "password" in connection:
            return [("connection.password", "not in the stand-in")]
        return super().problems(inputs)

    def execute(self, command, inputs, previous_output, output):
        # Only now, because paramiko is slow to import and a preview never needs it.
        from . import ssh

        with ssh.session(inputs["connection"], self.log) as session:
            for name, value in inputs.get("environment", {}).items():
                ssh.set_variable(session, name, value, self.log, required=True)
            for name, value in previous_output.items():
                ssh.set_variable(session, name, value, self.log, required=False)
            return ssh.run(session, command, inputs.get("stdin", ""), output)
