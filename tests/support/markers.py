"""A pytest plugin that derives the `integration` marker from a test's fixtures."""

INTEGRATION_FIXTURES = {"broker", "campplus_file", "corpus", "edgeid"}


def pytest_itemcollected(item):
    if INTEGRATION_FIXTURES.intersection(item.fixturenames):
        item.add_marker("integration")
