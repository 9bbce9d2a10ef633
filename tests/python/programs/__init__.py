"""Seeded PyTorch programs, held to eager PyTorch: see docs/generated-tests.md."""
