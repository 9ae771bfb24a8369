apiVersion: secaudit.dev/v1alpha1
kind: Exceptions
exceptions:
  - namespace: media
    workload: Deployment/uploads
    volume: media/uploads
    policy: selinux/mount
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: CronJob/backup
    volume: media/uploads
    policy: selinux/mount
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: Deployment/uploads
    volume: media/uploads
    policy: selinux/relabel
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: CronJob/backup
    volume: media/uploads
    policy: selinux/relabel
    reason: Present when the exceptions were recorded; not yet reviewed.
