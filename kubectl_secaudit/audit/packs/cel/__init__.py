"""Packs of ValidatingAdmissionPolicies."""
