import pytest

from kubectl_secaudit.selinux.storage import Storage, VolumeRef
from tests.builders import (
    claim,
    csi,
    csi_driver,
    in_namespace,
    storage_class,
    volume,
)


@pytest.mark.parametrize("junk", [None, 3, "text", [], [1], {"a": [None]}])
def test_storage_objects_of_the_wrong_shape_tell_nothing(junk):
    storage = Storage(
        [csi_driver() | {"spec": junk}],
        [storage_class("c", default=True, parameters=junk, mountOptions=junk)],
        all_drivers_seen=True,
    )
    storage.add_volume(volume("one", {"csi": junk, "iscsi": junk}, claimRef=junk, accessModes=junk))
    storage.add_volume(volume("two", csi("v", volumeAttributes=junk), mountOptions=junk))
    storage.add_claim(in_namespace("shop", claim() | {"spec": junk}))
    found = storage.resolve(VolumeRef("shop", "data"))
    assert (found.id, found.context_mount, found.relabelled) == ("claim:shop/data", False, True)
