"""Kill, freeze, roll back and fill things while events stream, then check the numbers."""

import pytest

pytest.register_assert_rewrite("tests.faults.rig")
