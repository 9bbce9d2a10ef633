import pytest
import torch

import jumar

pytest.register_assert_rewrite("behaviour", "foreign", "freezing", "optimizers", "oracle", "training", "whole_steps")


@pytest.fixture(autouse=True)
def fresh_state():
    """Every test compiles anew, draws the same random numbers and sees only its own reports."""
    torch.compiler.reset()
    torch.manual_seed(0)
    jumar.clear_reports()
