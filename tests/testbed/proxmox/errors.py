"""How the API says no."""


class Refusal(Exception):
    """In a request, an HTTP status with `message` as its reason. In a task, its exit status."""

    def __init__(self, message, status=500, errors=None):
        super().__init__(message)
        self.message = message
        self.status = status
        self.errors = errors


def bad_parameter(name, why):
    return Refusal("Parameter verification failed.", 400, {name: why})


def unknown_parameter(name):
    return bad_parameter(
        name,
        "property is not defined in schema and the schema does not allow additional properties",
    )


def flag(name, value):
    if value not in ("0", "1"):
        raise bad_parameter(name, f"type check ('boolean') failed - got '{value}'")
    return value == "1"
