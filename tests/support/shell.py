def write_script(path, body):
    """Write an executable shell script, such as a stub for a system program."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
