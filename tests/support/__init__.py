"""What the tests share, other than servers."""

import pytest

pytest.register_assert_rewrite("tests.support.site", "tests.support.processes")
