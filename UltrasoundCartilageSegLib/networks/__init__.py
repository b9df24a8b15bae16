"""Network architectures. `registry` names them without importing torch."""
