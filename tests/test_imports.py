import pkgutil
from importlib import import_module

import edgeid


def test_all_runtime_modules_import():
    """Before Python 3.14 annotations are evaluated on import, so a forward reference raises."""
    module_names = {module.name for module in pkgutil.walk_packages(edgeid.__path__, "edgeid.")}
    assert "edgeid.cli.main" in module_names
    for module_name in sorted(module_names - {"edgeid.__main__"}):
        import_module(module_name)
