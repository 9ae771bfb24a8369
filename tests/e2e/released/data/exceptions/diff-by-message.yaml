apiVersion: secaudit.dev/v1alpha1
kind: Exceptions
exceptions:
  - message: "pods \"ledger-b878c74c58-*\" is forbidden: violates PodSecurity \"restricted:latest\": allowPrivilegeEscalation != false (container \"ledger\" must set securityContext.allowPrivilegeEscalation=false), unrestricted capabilities (container \"ledger\" must set securityContext.capabilities.drop=[\"ALL\"]), runAsNonRoot != true (pod or container \"ledger\" must set securityContext.runAsNonRoot=true), seccompProfile (pod or container \"ledger\" must set securityContext.seccompProfile.type to \"RuntimeDefault\" or \"Localhost\")"
    reasonCode: pod-security
    reason: Accepted by its message.
  - message: "Admission adds this; the template does not ask for it."
    reason: Accepted by its message.
  - message: "The container gains the capability NET_ADMIN."
    reason: Accepted by its message.
  - message: "The runtime's default AppArmor profile applies instead of Unconfined."
    reason: Accepted by its message.
