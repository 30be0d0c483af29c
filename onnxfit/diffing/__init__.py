"""Whether one model can replace another."""
