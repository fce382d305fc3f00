"""The rehearsal lab: real parts where they can be had, strict stand-ins for the rest."""
