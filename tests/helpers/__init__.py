"""What several test files share. Fixtures are in conftest.py."""

import pytest

pytest.register_assert_rewrite("helpers.commands", "helpers.stopping")
