"""The unchanged program, under the real Pulumi engine, in the rehearsal lab."""
