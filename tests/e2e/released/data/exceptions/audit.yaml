apiVersion: secaudit.dev/v1alpha1
kind: Exceptions
exceptions:
  - namespace: locked
    workload: Deployment/ledger
    policy: secaudit/denied
    reasonCode: pod-security
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: locked
    workload: Deployment/ledger
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: CronJob/backup
    policy: selinux/mount
    message: "These pods ask for different SELinux contexts. A node mounts a volume with one context only. Once SELinuxMount is on, as it is by default from 1.37, if two of them land on one node, the later pod stays in ContainerCreating. Fix: Set the level s0:c10,c20 on CronJob media/backup."
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: CronJob/backup
    policy: selinux/relabel
    message: "Their levels differ, and each pod relabels the files to its own level when it starts. The others, on any node, then get Permission denied. Fix: Set the level s0:c10,c20 on CronJob media/backup."
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: CronJob/backup
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: Deployment/uploads
    policy: selinux/mount
    message: "These pods ask for different SELinux contexts. A node mounts a volume with one context only. Once SELinuxMount is on, as it is by default from 1.37, if two of them land on one node, the later pod stays in ContainerCreating. Fix: Set the level s0:c10,c20 on CronJob media/backup."
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: Deployment/uploads
    policy: selinux/relabel
    message: "Their levels differ, and each pod relabels the files to its own level when it starts. The others, on any node, then get Permission denied. Fix: Set the level s0:c10,c20 on CronJob media/backup."
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: Deployment/uploads
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: mesh
    workload: Deployment/cart
    path: spec.containers[cart].securityContext.capabilities.add
    policy: admission/security-setting-changed
    message: The container gains the capability NET_ADMIN.
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: mesh
    workload: Deployment/cart
    path: spec.containers[cart].securityContext.capabilities.add
    policy: baseline/capabilities_baseline
    message: "container \"cart\" must not add the capability \"NET_ADMIN\""
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: mesh
    workload: Deployment/cart
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: network
    workload: DaemonSet/network-agent
    path: spec.securityContext.appArmorProfile
    policy: admission/security-setting-changed
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: network
    workload: DaemonSet/network-agent
    path: spec.containers[agent].securityContext.capabilities.add
    policy: baseline/capabilities_baseline
    message: "container \"agent\" must not add the capability \"NET_ADMIN\" or \"SYS_ADMIN\""
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: network
    workload: DaemonSet/network-agent
    path: spec.hostNetwork
    policy: baseline/hostNamespaces
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: network
    workload: DaemonSet/network-agent
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: shop
    workload: Deployment/web
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
