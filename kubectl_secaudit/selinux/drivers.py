"""What is known of storage drivers beyond what the API shows."""

from collections.abc import Mapping

# In-tree volume types that the kubelet hands to a CSI driver, and the field that names the disk.
MIGRATED = {
    "awsElasticBlockStore": ("ebs.csi.aws.com", "volumeID"),
    "azureDisk": ("disk.csi.azure.com", "diskURI"),
    "azureFile": ("file.csi.azure.com", "shareName"),
    "cinder": ("cinder.csi.openstack.org", "volumeID"),
    "gcePersistentDisk": ("pd.csi.storage.gke.io", "pdName"),
    "portworxVolume": ("pxd.portworx.com", "volumeID"),
    "vsphereVolume": ("csi.vsphere.vmware.com", "volumePath"),
}
MIGRATED_PROVISIONERS = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/azure-file": "file.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}

# By the end of the name, since Rook and OpenShift put a namespace in front.
_LABELLED_DRIVERS = (
    "block.csi.ibm.com",
    "cephfs.csi.ceph.com",
    "cinder.csi.openstack.org",
    "csi.hetzner.cloud",
    "disk.csi.azure.com",
    "dobs.csi.digitalocean.com",
    "ebs.csi.aws.com",
    "pd.csi.storage.gke.io",
    "rbd.csi.ceph.com",
    "spectrumscale.csi.ibm.com",
    "topolvm.io",
)
# Block devices that become an NFS export when the claim is ReadWriteMany.
_NFS_WHEN_SHARED = ("csi.vsphere.vmware.com", "driver.longhorn.io", "pxd.portworx.com")
_UNLABELLED_DRIVERS = ("file.csi.azure.com", "secrets-store.csi.k8s.io")
# Words in the names of NFS, SMB and object store drivers.
_UNLABELLED_WORDS = frozenset(
    ("blob", "cifs", "efs", "filestore", "gcsfuse", "isilon", "nas", "nfs", "s3", "smb")
)
_LABELLED_FILESYSTEMS = ("btrfs", "ext2", "ext3", "ext4", "gfs2", "gpfs", "xfs", "zfs")
_UNLABELLED_FILESYSTEMS = ("cifs", "fuse", "nfs", "ntfs", "smb", "vfat")


def keeps_labels(
    driver: str, fs_type: str, attributes: Mapping[str, object], *, many_writers: bool
) -> bool | None:
    """Whether a driver's filesystem has a label on each file. None where that is not known."""
    names = f"{driver}.{attributes.get('backendType', '')}"
    words = names.replace("-", ".").replace("/", ".").split(".")
    # The driver goes first: provisioners stamp their default fsType on NFS volumes too.
    if driver in _UNLABELLED_DRIVERS or not _UNLABELLED_WORDS.isdisjoint(words):
        return False
    if fs_type.lower().startswith(_UNLABELLED_FILESYSTEMS):
        return False
    if driver in _NFS_WHEN_SHARED:
        return not many_writers
    if driver.endswith(_LABELLED_DRIVERS) or fs_type.lower() in _LABELLED_FILESYSTEMS:
        return True
    return None
