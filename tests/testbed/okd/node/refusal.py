"""How a command on a node fails."""


class Refused(Exception):
    """Its text goes to standard error, and `output` to standard output."""

    def __init__(self, message, status=1, output=b""):
        super().__init__(message)
        self.status, self.output = status, output


def output_of(done):
    if done.returncode:
        raise Refused(done.stderr.decode().strip(), done.returncode, done.stdout)
    return done.stdout
