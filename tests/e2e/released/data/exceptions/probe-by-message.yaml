apiVersion: secaudit.dev/v1alpha1
kind: Exceptions
exceptions:
  - message: "That is the default too, but it is no longer demanded, as a policy may require."
    reason: Accepted by its message.
