"""Everything that deals with Pulumi's engine: command resources, state and the private API."""
