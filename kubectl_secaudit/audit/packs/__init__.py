"""The kinds of policy pack: built-in, CEL and Pulumi."""
