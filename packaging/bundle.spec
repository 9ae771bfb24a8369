# PyInstaller's recipe for the krew bundle. build.py runs it.
from pathlib import Path

from licences import write_licences
from PyInstaller.utils.hooks import collect_data_files, collect_submodules

NAME = "kubectl-secaudit"

analysis = Analysis(
    ["entry.py"],
    # Commands and formats are imported by name, where PyInstaller cannot see it.
    hiddenimports=collect_submodules("kubectl_secaudit"),
    datas=collect_data_files("kubectl_secaudit"),
    # Optional imports of our dependencies that the plugin never reaches. readline is GPL.
    excludes=["curses", "pkg_resources", "readline", "setuptools", "sqlite3", "tkinter"],
)
# Like the wheels that need them, leave these to the system. glibc.py checks that RHEL 8's will do.
COMPILER_RUNTIME = ("libgcc_s.so.1", "libstdc++.so.6")
analysis.binaries = [entry for entry in analysis.binaries if entry[0] not in COMPILER_RUNTIME]

program = EXE(PYZ(analysis.pure), analysis.scripts, name=NAME, exclude_binaries=True, upx=False)
COLLECT(program, analysis.binaries, analysis.datas, name=NAME, upx=False)

contents = [*analysis.scripts, *analysis.pure, *analysis.binaries]
write_licences(
    [Path(source) for _, source, kind in contents if kind != "SYMLINK" and source != "-"],
    Path(DISTPATH, NAME, "licenses"),
)
