import subprocess


def run_openssl(arguments, working_directory):
    """Run openssl with the space-separated `arguments`, and return its standard output."""
    command = ["openssl", *arguments.split()]
    return subprocess.run(
        command, cwd=working_directory, check=True, capture_output=True, text=True
    ).stdout
