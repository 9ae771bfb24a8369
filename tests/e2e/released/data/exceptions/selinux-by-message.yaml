apiVersion: secaudit.dev/v1alpha1
kind: Exceptions
exceptions:
  - message: "These pods ask for different SELinux contexts. A node mounts a volume with one context only. Once SELinuxMount is on, as it is by default from 1.37, if two of them land on one node, the later pod stays in ContainerCreating."
    reason: Accepted by its message.
  - message: "Their levels differ, and each pod relabels the files to its own level when it starts. The others, on any node, then get Permission denied."
    reason: Accepted by its message.
