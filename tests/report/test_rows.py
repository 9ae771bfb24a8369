from kubectl_secaudit.model.field_path import render
from kubectl_secaudit.report.rows import ordered_rows, rows_of
from tests.report.samples import APPARMOR, MESH, MESH_CHANGES, change


def test_each_added_item_is_a_row_in_the_pods_order_after_what_is_worse():
    rows = [(render(row.path), row.after) for row, _ in ordered_rows([*MESH_CHANGES, APPARMOR])]
    assert rows == [
        ("spec.securityContext.appArmorProfile", "-"),
        ("metadata.labels.mesh", "on"),
        ("spec.initContainers[proxy-init]", "mesh/init:1 (position 1; NET_ADMIN, NET_RAW)"),
        ("spec.initContainers[certs]", "mesh/certs:1 (position 2)"),
        ("spec.containers[proxy]", "mesh/proxy:1 (hostPort:3500)"),
        ("spec.containers[app].env[ZONE]", "a"),
        ("spec.containers[app].env[MESH]", '""'),
        ("spec.volumes[socket]", "hostPath /run/mesh"),
    ]


def test_the_positions_of_a_move_start_at_1_like_those_of_an_addition():
    (row,) = rows_of(change("spec.initContainers[a]", "moved", 0, 1, "medium", "", MESH))
    assert (row.op, row.before, row.after) == ("moved", "position 1", "position 2")


def test_a_reordered_list_is_one_short_row():
    names = [f"V{number}" for number in range(800)]
    (row,) = rows_of(change("spec.containers[a].env", "moved", names[::-1], names, "low", "", MESH))
    assert (row.op, row.before, row.after) == (
        "reordered",
        "V799, V798, V797 and 797 more",
        "V0, V1, V2 and 797 more",
    )
