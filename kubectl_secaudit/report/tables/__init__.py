"""`-o table`: one module a report, each with a `write(page, report)`."""
