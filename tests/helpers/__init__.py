"""What several test files share. Fixtures are in conftest.py."""
