apiVersion: secaudit.dev/v1alpha1
kind: Exceptions
exceptions:
  - message: "Namespace absent does not exist, and nothing may stand in for it; create it."
    reasonCode: namespace-missing
    reason: Accepted by its message.
