"""The kinds that Kubernetes itself serves, so that the common cases need no discovery.

A `*` marks a cluster-scoped kind, and short names follow a `=`.
"""

KINDS = {
    "v1": """
        Binding *ComponentStatus=cs ConfigMap=cm Endpoints=ep Event=ev LimitRange=limits
        *Namespace=ns *Node=no *PersistentVolume=pv PersistentVolumeClaim=pvc Pod=po PodTemplate
        ReplicationController=rc ResourceQuota=quota Secret Service=svc ServiceAccount=sa""",
    "apps/v1": "ControllerRevision DaemonSet=ds Deployment=deploy ReplicaSet=rs StatefulSet=sts",
    "batch/v1": "CronJob=cj Job",
    "admissionregistration.k8s.io/v1": """
        *MutatingAdmissionPolicy *MutatingAdmissionPolicyBinding *MutatingWebhookConfiguration
        *ValidatingAdmissionPolicy *ValidatingAdmissionPolicyBinding
        *ValidatingWebhookConfiguration""",
    "apiextensions.k8s.io/v1": "*CustomResourceDefinition=crd=crds",
    "apiregistration.k8s.io/v1": "*APIService",
    "authentication.k8s.io/v1": "*SelfSubjectReview *TokenReview",
    "authorization.k8s.io/v1": """
        LocalSubjectAccessReview *SelfSubjectAccessReview *SelfSubjectRulesReview
        *SubjectAccessReview""",
    "autoscaling/v2": "HorizontalPodAutoscaler=hpa",
    "certificates.k8s.io/v1": "*CertificateSigningRequest=csr",
    "certificates.k8s.io/v1beta1": "*ClusterTrustBundle",
    "coordination.k8s.io/v1": "Lease",
    "discovery.k8s.io/v1": "EndpointSlice",
    "events.k8s.io/v1": "Event",
    "flowcontrol.apiserver.k8s.io/v1": "*FlowSchema *PriorityLevelConfiguration",
    "networking.k8s.io/v1": """
        *IPAddress=ip Ingress=ing *IngressClass NetworkPolicy=netpol *ServiceCIDR""",
    "node.k8s.io/v1": "*RuntimeClass",
    "policy/v1": "PodDisruptionBudget=pdb",
    "rbac.authorization.k8s.io/v1": "*ClusterRole *ClusterRoleBinding Role RoleBinding",
    "resource.k8s.io/v1": "*DeviceClass ResourceClaim ResourceClaimTemplate *ResourceSlice",
    "scheduling.k8s.io/v1": "*PriorityClass=pc",
    "storage.k8s.io/v1": """
        *CSIDriver *CSINode CSIStorageCapacity *StorageClass=sc *VolumeAttachment
        *VolumeAttributesClass=vac""",
}
