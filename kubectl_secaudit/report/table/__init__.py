"""`-o table`. A command may have a module here, with a `write(page, report)`."""
