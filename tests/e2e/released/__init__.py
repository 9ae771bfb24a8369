"""Check that files and command lines made for the first release keep their meaning.

The released build (commit 790f061) wrote the results in `data/`. Never regenerate or edit them:
users hold files like these, so a failure here means that the code must change. A later release
adds its own data beside them. docs/compatibility.md says what is promised.
"""
