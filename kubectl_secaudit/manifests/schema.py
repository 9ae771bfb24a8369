"""The types of the Kubernetes fields that the plugin reads. Other fields may hold anything."""

from typing import Any

from kubectl_secaudit.manifests.objects import (
    QUANTITY,
    TEXT,
    WHOLE,
    WHOLE_OR_TEXT,
    Record,
    Shape,
    map_of,
    record,
    requiring,
)

_TEXTS = map_of(TEXT)
_QUANTITIES = map_of(QUANTITY)
_NAMED = record(texts="name namespace")
_NAME_VALUE = record(texts="name value")
_METADATA = record(
    texts="name generateName namespace uid creationTimestamp deletionTimestamp",
    lists="finalizers",
    labels=_TEXTS,
    annotations=_TEXTS,
    ownerReferences=[
        record(texts="apiVersion! kind! name! uid", flags="controller blockOwnerDeletion")
    ],
)
_EXPRESSIONS: Shape = [record(texts="key operator", lists="values")]
_SELECTOR = record(matchLabels=_TEXTS, matchExpressions=_EXPRESSIONS)

_SELINUX = record(texts="user role type level")
_PROFILE = record(texts="type localhostProfile")
_SECURITY = {
    **record(flags="runAsNonRoot", wholes="runAsUser runAsGroup").fields,
    "seLinuxOptions": _SELINUX,
    "seccompProfile": _PROFILE,
    "appArmorProfile": _PROFILE,
    "windowsOptions": record(
        texts="gmsaCredentialSpec gmsaCredentialSpecName runAsUserName", flags="hostProcess"
    ),
}

_FIELD_REF = record(texts="apiVersion fieldPath")
_RESOURCE_REF = record(texts="containerName resource", divisor=QUANTITY)
_KEY_REF = record(texts="name key", flags="optional")
_ENV_SOURCE = record(
    fieldRef=_FIELD_REF,
    resourceFieldRef=_RESOURCE_REF,
    configMapKeyRef=_KEY_REF,
    secretKeyRef=_KEY_REF,
    fileKeyRef=record(texts="volumeName path key", flags="optional"),
)
_ACTIONS = {
    "exec": record(lists="command"),
    "httpGet": record(texts="path host scheme", port=WHOLE_OR_TEXT, httpHeaders=[_NAME_VALUE]),
    "tcpSocket": record(texts="host", port=WHOLE_OR_TEXT),
}
_HANDLER = Record({**_ACTIONS, "sleep": record(wholes="seconds")})
_PROBE_TIMING = record(
    wholes="initialDelaySeconds timeoutSeconds periodSeconds successThreshold failureThreshold "
    "terminationGracePeriodSeconds"
)
_PROBE = Record({**_ACTIONS, **_PROBE_TIMING.fields, "grpc": record(texts="service", port=WHOLE)})
_RESOURCES = record(limits=_QUANTITIES, requests=_QUANTITIES, claims=[record(texts="name request")])
_CONTAINER_SECURITY = record(
    texts="procMount",
    flags="privileged allowPrivilegeEscalation readOnlyRootFilesystem",
    capabilities=record(lists="add drop"),
)
_CONTAINER = record(
    texts="name! image imagePullPolicy workingDir restartPolicy terminationMessagePath "
    "terminationMessagePolicy targetContainerName",
    flags="stdin stdinOnce tty",
    lists="command args",
    ports=[record(texts="name protocol hostIP", wholes="containerPort hostPort")],
    env=[record(texts="name! value", valueFrom=_ENV_SOURCE)],
    envFrom=[record(texts="prefix", configMapRef=_KEY_REF, secretRef=_KEY_REF)],
    resources=_RESOURCES,
    resizePolicy=[record(texts="resourceName restartPolicy")],
    restartPolicyRules=[record(texts="action", exitCodes=record(texts="operator", values=[WHOLE]))],
    volumeMounts=[
        record(
            texts="name! mountPath! subPath subPathExpr mountPropagation recursiveReadOnly",
            flags="readOnly",
        )
    ],
    volumeDevices=[record(texts="name! devicePath!")],
    livenessProbe=_PROBE,
    readinessProbe=_PROBE,
    startupProbe=_PROBE,
    lifecycle=record(texts="stopSignal", postStart=_HANDLER, preStop=_HANDLER),
    securityContext=Record({**_SECURITY, **_CONTAINER_SECURITY.fields}),
)

_CLAIM = record(
    metadata=_METADATA,
    spec=record(
        texts="storageClassName volumeName volumeMode volumeAttributesClassName",
        lists="accessModes",
        selector=_SELECTOR,
        resources=_RESOURCES,
        dataSource=record(texts="apiGroup kind name"),
        dataSourceRef=record(texts="apiGroup kind name namespace"),
    ),
)
_FILES = record(
    texts="name secretName",
    flags="optional",
    wholes="defaultMode",
    items=[
        record(texts="key path", wholes="mode", fieldRef=_FIELD_REF, resourceFieldRef=_RESOURCE_REF)
    ],
)
_PROJECTION = record(
    secret=_FILES,
    configMap=_FILES,
    downwardAPI=_FILES,
    serviceAccountToken=record(texts="audience path", wholes="expirationSeconds"),
    clusterTrustBundle=record(
        texts="name signerName path", flags="optional", labelSelector=_SELECTOR
    ),
    podCertificate=record(texts="signerName keyType", wholes="maxExpirationSeconds"),
)
# No two storage drivers give one field name different types, so they share a shape.
_STORAGE = record(
    texts="fsType path type server driver volumeHandle volumeID pdName diskName diskURI shareName "
    "secretName volumePath targetPortal iqn image pool user endpoints",
    flags="readOnly",
    wholes="lun partition",
    lists="targetWWNs wwids portals monitors",
    secretRef=_NAMED,
    volumeAttributes=_TEXTS,
    options=_TEXTS,
)
_DRIVERS = (
    "awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker "
    "gcePersistentDisk gitRepo glusterfs hostPath iscsi local nfs photonPersistentDisk "
    "portworxVolume quobyte rbd scaleIO storageos vsphereVolume"
)
_STORAGE_SOURCES = dict.fromkeys(_DRIVERS.split(), _STORAGE)
_POD_ONLY_SOURCES = record(
    texts="name!",
    emptyDir=record(texts="medium", sizeLimit=QUANTITY),
    secret=_FILES,
    configMap=_FILES,
    downwardAPI=_FILES,
    projected=record(wholes="defaultMode", sources=[_PROJECTION]),
    persistentVolumeClaim=record(texts="claimName!", flags="readOnly"),
    ephemeral=record(volumeClaimTemplate=_CLAIM),
    image=record(texts="reference pullPolicy"),
)
_VOLUME = Record({**_STORAGE_SOURCES, **_POD_ONLY_SOURCES.fields}, _POD_ONLY_SOURCES.required)

_NODE_TERM = record(matchExpressions=_EXPRESSIONS, matchFields=_EXPRESSIONS)
_NODE_SELECTOR = record(nodeSelectorTerms=[_NODE_TERM])
_POD_TERM = record(
    texts="topologyKey",
    lists="namespaces matchLabelKeys mismatchLabelKeys",
    labelSelector=_SELECTOR,
    namespaceSelector=_SELECTOR,
)
_POD_AFFINITY = record(
    requiredDuringSchedulingIgnoredDuringExecution=[_POD_TERM],
    preferredDuringSchedulingIgnoredDuringExecution=[
        record(weight=WHOLE, podAffinityTerm=_POD_TERM)
    ],
)
_NODE_AFFINITY = record(
    requiredDuringSchedulingIgnoredDuringExecution=_NODE_SELECTOR,
    preferredDuringSchedulingIgnoredDuringExecution=[record(weight=WHOLE, preference=_NODE_TERM)],
)
_TOLERATION = record(texts="key operator value effect", wholes="tolerationSeconds")
_POD_SECURITY = record(
    texts="fsGroupChangePolicy seLinuxChangePolicy supplementalGroupsPolicy",
    wholes="fsGroup",
    supplementalGroups=[WHOLE],
    sysctls=[_NAME_VALUE],
)
_POD_SPEC = record(
    texts="restartPolicy dnsPolicy serviceAccount serviceAccountName nodeName hostname subdomain "
    "hostnameOverride schedulerName priorityClassName preemptionPolicy runtimeClassName",
    flags="hostNetwork hostPID hostIPC hostUsers shareProcessNamespace enableServiceLinks "
    "automountServiceAccountToken setHostnameAsFQDN",
    wholes="terminationGracePeriodSeconds activeDeadlineSeconds priority",
    containers=[_CONTAINER],
    initContainers=[_CONTAINER],
    ephemeralContainers=[_CONTAINER],
    volumes=[_VOLUME],
    securityContext=Record({**_SECURITY, **_POD_SECURITY.fields}),
    nodeSelector=_TEXTS,
    affinity=record(
        nodeAffinity=_NODE_AFFINITY, podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY
    ),
    tolerations=[_TOLERATION],
    topologySpreadConstraints=[
        record(
            texts="topologyKey whenUnsatisfiable nodeAffinityPolicy nodeTaintsPolicy",
            wholes="maxSkew minDomains",
            lists="matchLabelKeys",
            labelSelector=_SELECTOR,
        )
    ],
    imagePullSecrets=[_NAMED],
    hostAliases=[record(texts="ip", lists="hostnames")],
    dnsConfig=record(lists="nameservers searches", options=[_NAME_VALUE]),
    readinessGates=[record(texts="conditionType")],
    schedulingGates=[_NAMED],
    resourceClaims=[record(texts="name resourceClaimName resourceClaimTemplateName")],
    resources=_RESOURCES,
    overhead=_QUANTITIES,
    os=_NAMED,
)


def _holding(name: str, shape: Shape, siblings: Record | None = None) -> Record:
    """The shape of a map that must have this field."""
    return Record({**(siblings.fields if siblings else {}), name: shape}, (name,))


def _object(spec: Record) -> Record:
    return _holding("spec", spec, record(metadata=_METADATA))


def _controller(fields: Record) -> Record:
    return _object(_holding("template", _POD, fields))


_POD = _object(requiring(_POD_SPEC, "containers"))
_REPLICATED = _controller(record(wholes="replicas", selector=_SELECTOR))
_JOB = _controller(
    record(
        texts="completionMode",
        flags="manualSelector suspend",
        wholes="parallelism completions backoffLimit backoffLimitPerIndex",
        selector=_SELECTOR,
    )
)
_CRON_JOB_FIELDS = record(texts="schedule concurrencyPolicy", flags="suspend")
# A custom resource that holds a template at `spec.template`.
CUSTOM_WORKLOAD = _controller(record(wholes="replicas", volumeClaimTemplates=[_CLAIM]))
# The parts of a custom resource that holds templates anywhere else.
POD_TEMPLATE = _POD
CLAIM_TEMPLATES: Shape = [_CLAIM]

_PERSISTENT_VOLUME = record(
    texts="storageClassName volumeMode",
    lists="accessModes mountOptions",
    capacity=_QUANTITIES,
    claimRef=_NAMED,
    nodeAffinity=record(required=_NODE_SELECTOR),
)
_LIMITS = record(
    texts="type",
    default=_QUANTITIES,
    defaultRequest=_QUANTITIES,
    min=_QUANTITIES,
    max=_QUANTITIES,
    maxLimitRequestRatio=_QUANTITIES,
)
_RULES: Shape = [record(texts="scope", lists="apiGroups apiVersions operations resources")]
_SELECTORS: dict[str, Any] = {"namespaceSelector": _SELECTOR, "objectSelector": _SELECTOR}
_WEBHOOK = record(texts="name! matchPolicy", rules=_RULES, clientConfig=record(), **_SELECTORS)
_MATCH = record(
    texts="matchPolicy", resourceRules=_RULES, excludeResourceRules=_RULES, **_SELECTORS
)
_ADMISSION_SHAPES = {
    "WebhookConfiguration": record(webhooks=[_WEBHOOK]),
    "AdmissionPolicy": record(spec=record(matchConstraints=_MATCH)),
    "AdmissionPolicyBinding": record(spec=record(texts="policyName", matchResources=_MATCH)),
}
_SHAPES = {
    ("apps/v1", "DaemonSet"): _REPLICATED,
    ("apps/v1", "Deployment"): _REPLICATED,
    ("apps/v1", "ReplicaSet"): _REPLICATED,
    ("apps/v1", "StatefulSet"): _controller(
        record(
            texts="serviceName",
            wholes="replicas",
            selector=_SELECTOR,
            ordinals=record(wholes="start"),
            volumeClaimTemplates=[_CLAIM],
        )
    ),
    ("batch/v1", "CronJob"): _object(_holding("jobTemplate", _JOB, _CRON_JOB_FIELDS)),
    ("batch/v1", "Job"): _JOB,
    ("v1", "Pod"): _POD,
    ("v1", "ReplicationController"): _controller(record(wholes="replicas", selector=_TEXTS)),
    # The objects that decide how a pod is admitted, or how its volumes are mounted.
    ("v1", "LimitRange"): record(spec=record(limits=[_LIMITS])),
    ("v1", "PersistentVolume"): record(
        spec=Record({**_STORAGE_SOURCES, **_PERSISTENT_VOLUME.fields})
    ),
    ("v1", "PersistentVolumeClaim"): _CLAIM,
    ("v1", "ServiceAccount"): record(
        flags="automountServiceAccountToken", imagePullSecrets=[_NAMED], secrets=[_NAMED]
    ),
    ("v1", "ResourceQuota"): record(spec=record(hard=_QUANTITIES)),
    **{
        (f"admissionregistration.k8s.io/{version}", f"{prefix}{kind}"): shape
        for version in ("v1", "v1beta1", "v1alpha1")
        for prefix in ("Mutating", "Validating")
        for kind, shape in _ADMISSION_SHAPES.items()
    },
    ("node.k8s.io/v1", "RuntimeClass"): record(
        texts="handler",
        overhead=record(podFixed=_QUANTITIES),
        scheduling=record(nodeSelector=_TEXTS, tolerations=[_TOLERATION]),
    ),
    ("scheduling.k8s.io/v1", "PriorityClass"): record(
        texts="preemptionPolicy", flags="globalDefault", wholes="value"
    ),
    ("storage.k8s.io/v1", "CSIDriver"): record(
        spec=record(texts="fsGroupPolicy", flags="seLinuxMount attachRequired")
    ),
    ("storage.k8s.io/v1", "StorageClass"): record(
        texts="provisioner volumeBindingMode", lists="mountOptions", parameters=_TEXTS
    ),
}


def shape_of_kind(api_version: str, kind: str) -> Record:
    """The shape of a kind's objects. For a kind that is not listed, it checks only the metadata."""
    known = _SHAPES.get((api_version, kind), record())
    return Record({**known.fields, "metadata": _METADATA}, known.required)
